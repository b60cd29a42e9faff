import { homedir } from 'node:os';
import { probeSandbox } from './availability';
import { confine, type RunPlaces } from './confine';
import type { Confinement } from './confinement';
import { credentialPaths } from './credentials';
import { withoutSecrets } from './environment';
import type { GuardOptions } from './guard';
import type { NetworkRules } from './network';
import { parseEntry } from './network/hosts';
import { addressesIn, registrySettings, registryVariables } from './network/registries';
import { attempt, realPath } from '../support/paths';

export interface SandboxOptions {
  mode: 'auto' | 'required' | 'off';
  /** A list adds to the hosts that commands may reach by default. */
  network: boolean | readonly string[];
  /** The worker's own files and folders. They need not exist. */
  hidden: readonly string[];
  guard?: GuardOptions;
  workspaceRoots: readonly string[];
  warn: (message: string) => void;
  /** Default: the worker's. */
  env?: NodeJS.ProcessEnv;
}

export interface Sandbox {
  /** Why no command may run here, and what to do about it. */
  refusal?: string;
  /** Names the worker's Temporal server, which is known only later. */
  keepFrom(temporal: string): void;
  /** With `earlier`, which was for the same run, its network, background processes and output files carry over. */
  confine(places: RunPlaces, earlier?: Confinement): Confinement;
}

/** The user's own git settings are hidden, and git refuses to commit without a name. */
const GIT_IDENTITY = '[user]\n\tname = cyberine\n\temail = cyberine@localhost\n';

export async function createSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { mode, network, warn, env = process.env } = options;
  const { bwrap, network: tools, problem } = mode === 'off' ? {} : await probeSandbox(network !== true, env);
  const isLimited = network === false || (network !== true && network.length > 0);
  // Under `auto`, a sandbox that works does not open a network that the user has closed.
  const isRefused = problem && (mode === 'required' || (bwrap && isLimited));
  const instead = "Or let the model's commands run unconfined, with --no-sandbox or sandbox: 'off'.";
  const refusal = isRefused ? `No command may run. ${problem} ${instead}` : undefined;
  const exposed = `can reach the network${bwrap ? '' : " and every file that the worker's user can"}`;
  if (problem && !isRefused) warn(`${problem} Until then commands ${exposed}${bwrap ? '' : ', without a sandbox'}.`);
  if (mode === 'off' && isLimited) warn(`sandboxNetwork has no effect while sandbox is 'off': commands ${exposed}.`);

  const userHome = realPath(env.HOME ?? homedir());
  const hidden = [...options.hidden, ...credentialPaths(userHome, env)]
    .flatMap((path) => attempt(() => realPath(path)) ?? [])
    // Pointing a setting at /dev/null is a common way to turn it off.
    .filter((path) => path !== '/dev/null');
  const [settings, variables] = [registrySettings(userHome), registryVariables(env)];
  const registries = addressesIn(Object.values({ ...settings, ...variables }).join('\n'));
  const homeFiles = { '.gitconfig': GIT_IDENTITY, ...settings };
  const entries = typeof network === 'boolean' ? undefined : network.flatMap((entry) => parseEntry(entry) ?? []);
  const exits: NetworkRules['exits'] = entries && { listed: [...entries, ...registries], warn };
  const rules = tools && { tools, exits };
  const host = {
    ...options,
    env: { ...variables, ...withoutSecrets(env) },
    bwrap,
    userHome,
    hidden,
    refusal,
    homeFiles,
    rules,
    registries: new Map(),
  };
  return {
    refusal,
    keepFrom(address) {
      const server = parseEntry(address.replace(/^\w+:\/+/, ''));
      if (exits && server) exits.temporal = { host: server.host, port: server.port ?? 7233 };
    },
    confine: (places, earlier) => confine(host, places, earlier),
  };
}
