import { homedir } from 'node:os';
import { delimiter, isAbsolute, join } from 'node:path';
import { attempt, realPath } from '../support/paths';
import { probeSandbox } from './availability';
import { type CarriedOver, Confinement, type Host, type RunPlaces } from './confinement';
import { withoutSecrets } from './environment';
import type { NetworkRules } from './network';
import { parseEntry } from './network/hosts';
import { addressesIn, registrySettings, registryVariables } from './network/registries';

export interface SandboxOptions extends Pick<Host, 'guard' | 'workspaceRoots' | 'warn' | 'passed' | 'withheld'> {
  mode: 'auto' | 'required' | 'off';
  /** A list adds to the hosts that commands may reach by default. */
  network: boolean | readonly string[];
  /** The worker's own files and folders. They need not exist. */
  hidden: readonly string[];
  /** Default: the worker's. */
  env?: NodeJS.ProcessEnv;
}

export interface Sandbox {
  /** Why no command may run here, and what to do about it. */
  refusal?: string;
  /** Keeps commands from the worker's Temporal server, whose address is known only after the sandbox is made. */
  keepFrom(temporal: string): void;
  confine(places: RunPlaces, earlier?: CarriedOver): Confinement;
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
  const host: Host = {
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
    confine: (places, earlier) => new Confinement(host, places, earlier),
  };
}

const CREDENTIALS_IN_HOME = `
  .ssh .gnupg .aws .azure .kube .docker .netrc .npmrc .yarnrc .yarnrc.yml .pypirc .pgpass .my.cnf .git-credentials
  .vault-token .terraformrc .terraform.d .password-store .pki .mozilla .bash_history .zsh_history .claude .claude.json
  .codex .cargo/credentials .cargo/credentials.toml .gem/credentials .m2/settings.xml .gradle/gradle.properties
  .cache/huggingface/token .local/share/keyrings
`;
const CREDENTIALS_IN_CONFIG =
  'gh glab-cli hub gcloud git/credentials temporalio containers rclone op google-chrome chromium';
const CREDENTIALS_IN_SYSTEM =
  '/etc/shadow /etc/shadow- /etc/gshadow /etc/gshadow- /etc/ssh /etc/ssl/private /etc/kubernetes';
const CREDENTIALS_NAMED_BY = `
  SSH_AUTH_SOCK DOCKER_HOST DOCKER_CONFIG KUBECONFIG GNUPGHOME GH_CONFIG_DIR NETRC NPM_CONFIG_USERCONFIG
  GOOGLE_APPLICATION_CREDENTIALS AWS_SHARED_CREDENTIALS_FILE AWS_CONFIG_FILE AWS_WEB_IDENTITY_TOKEN_FILE
  TEMPORAL_CONFIG_FILE TEMPORAL_TLS_CLIENT_KEY_PATH
`;

const words = (list: string) => list.trim().split(/\s+/);

/** Where the user's credentials and agent sockets would be. Most of these do not exist. */
function credentialPaths(home: string, env: NodeJS.ProcessEnv): string[] {
  const configFolders = [join(home, '.config'), env.XDG_CONFIG_HOME ?? ''];
  return [
    ...words(CREDENTIALS_IN_HOME).map((name) => join(home, name)),
    ...configFolders.flatMap((folder) => words(CREDENTIALS_IN_CONFIG).map((name) => join(folder, name))),
    ...words(CREDENTIALS_IN_SYSTEM),
    ...words(CREDENTIALS_NAMED_BY).flatMap((name) => (env[name] ?? '').replace(/^unix:\/\//, '').split(delimiter)),
  ].filter((path) => isAbsolute(path));
}
