import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { homedir, tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { spawnTethered } from '../support/tethered-process';
import { probeSandbox } from './availability';
import { BackgroundProcesses } from './background';
import { bubblewrapArguments } from './bubblewrap';
import { capture } from './capture';
import type { Confinement, Privileges } from './confinement';
import { credentialPaths } from './credentials';
import { UNATTENDED, withoutHostCaches, withoutSecrets } from './environment';
import { findGitLayout } from './git-layout';
import { Guard, type GuardOptions } from './guard';
import { planMounts } from './mounts';
import { type NetworkRules, TreeNetwork } from './network';
import { type Entry, parseEntry } from './network/hosts';
import { listeningSockets } from './network/loopback';
import { addressesIn, ASK_MANAGERS, registrySettings, registryVariables } from './network/registries';
import { OutputFiles } from './output-files';
import { attempt, existingPaths, isWithin, realPath } from './paths';
import { findToolchains } from './toolchains';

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

/** Each of these may lie inside a hidden folder. */
export interface RunPlaces {
  /** Where commands start, and what the paths of file tools are relative to. */
  workspace: string;
  /** All of it is open to commands and file tools. It holds `workspace`, which is the default. */
  root?: string;
  /** Holds the run's temp and home folders. It is made at the first launch, and the caller removes it. */
  privateDir: string;
  readable?: readonly string[];
  /** The folder is the user's own, and outlasts the run. */
  isUsers?: boolean;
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

/** What all runs on a worker share. */
interface Host extends SandboxOptions {
  env: NodeJS.ProcessEnv;
  bwrap: string | undefined;
  userHome: string;
  refusal?: string;
  homeFiles: Record<string, string>;
  /** Left out where commands have the worker's network. */
  rules?: NetworkRules;
  /** What the package managers on a PATH have answered. */
  registries: Map<string, Promise<Entry[]>>;
}

/** One run's view of the host. Real paths. */
interface View {
  workspace: string;
  root: string;
  privateDir: string;
  readable: readonly string[];
  writable: readonly string[];
  guard?: Guard;
}

export async function createSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { mode, network, warn, env = process.env } = options;
  const { bwrap, network: tools, problem } = mode === 'off' ? {} : await probeSandbox(network !== true, env);
  const exposed = `can reach the network${bwrap ? '' : " and every file that the worker's user can"}`;
  if (mode === 'auto' && problem)
    warn(`${problem} Until then commands ${exposed}${bwrap ? '' : ', without a sandbox'}.`);
  if (mode === 'off' && (Array.isArray(network) ? network.length > 0 : !network))
    warn(`sandboxNetwork has no effect while sandbox is 'off': commands ${exposed}.`);
  const instead = "Or let the model's commands run unconfined, with --no-sandbox or sandbox: 'off'.";
  const refusal = mode === 'required' && problem ? `No command may run. ${problem} ${instead}` : undefined;

  const userHome = realPath(env.HOME ?? homedir());
  const hidden = [...options.hidden, ...credentialPaths(userHome, env)]
    .flatMap((path) => attempt(() => realPath(path)) ?? [])
    // Pointing a setting at /dev/null is a common way to turn it off.
    .filter((path) => path !== '/dev/null');
  const [settings, variables] = [registrySettings(userHome), registryVariables(env)];
  const registries = addressesIn(Object.values({ ...settings, ...variables }).join('\n'));
  const homeFiles = { '.gitconfig': GIT_IDENTITY, ...settings };
  const entries = network === true || !network ? undefined : network.flatMap((entry) => parseEntry(entry) ?? []);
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

function confine(host: Host, places: RunPlaces, earlier?: Confinement): Confinement {
  const { bwrap, rules, hidden } = host;
  const [workspace, privateDir] = [realPath(places.workspace), realPath(places.privateDir)];
  const root = realPath(places.root ?? workspace);
  if (!isWithin(workspace, root)) throw new Error(`The workspace ${workspace} lies outside its root ${root}.`);
  const isAllowed = (path: string) =>
    existingPaths(host.workspaceRoots).some((each) => isWithin(path, each)) &&
    !hidden.some((each) => isWithin(path, each));
  const git = findGitLayout(root, isAllowed);
  const top = git?.top ?? root;
  const tmp = { real: join(privateDir, 'tmp'), path: bwrap ? '/tmp' : join(privateDir, 'tmp') };
  const outputs = earlier?.outputs ?? new OutputFiles(tmp);
  const background = earlier?.background ?? new BackgroundProcesses(outputs);
  const own = { hostsFile: join(privateDir, 'hosts'), registries: () => defaultRegistries(host, root) };
  const network = earlier?.network ?? (rules && new TreeNetwork({ ...rules, ...own }));
  const view: View = {
    workspace,
    root,
    privateDir,
    // Git would take the files that it cannot see for deleted.
    readable: [...(places.readable ?? []), top],
    writable: git && !isWithin(git.gitDir, root) ? [git.gitDir] : [],
  };
  if (places.isUsers && host.guard) {
    const launchApart = (argv: string[], ownDir: string) => start(host, view, argv, ownDir, network, {});
    view.guard = new Guard({
      ...host,
      ...host.guard,
      ...view,
      top,
      background,
      launchApart: bwrap ? launchApart : undefined,
    });
  }
  const launch: Confinement['launch'] = (command, args, privileges, through = network) => {
    if (privileges?.network) through = undefined;
    if (!privileges) return start(host, view, [command, ...args], privateDir, through);
    mkdirSync(privateDir, { recursive: true, mode: 0o700 });
    const apart = mkdtempSync(join(privateDir, 'apart-'));
    const started = start(host, view, [command, ...args], apart, through, privileges);
    // What cannot be removed now goes with the run's folder.
    started.child.once('close', () => void rm(apart, { recursive: true, force: true }).catch(() => undefined));
    return started;
  };
  return {
    root,
    top,
    hidden: hidden.filter((path) => isWithin(path, top)),
    sandboxed: bwrap !== undefined,
    network,
    homeFiles: host.homeFiles,
    home: bwrap && join(privateDir, 'home'),
    tmp,
    outputs,
    background,
    guard: view.guard,
    async ready() {
      if (host.refusal) throw new Error(host.refusal);
      await network?.open();
    },
    launch,
  };
}

/** `ownDir` holds the program's home and temp folders. */
function start(
  host: Host,
  view: View,
  argv: readonly string[],
  ownDir: string,
  network?: TreeNetwork,
  privileges?: Privileges,
) {
  const { bwrap, userHome } = host;
  const run = ([command = '', ...args]: readonly string[], env: NodeJS.ProcessEnv, cwd = view.workspace) =>
    spawnTethered(command, args, { cwd, env });
  const { tmp, home, emptyFile } = furnish(ownDir, host.homeFiles);
  const env = { ...withoutSecrets(host.env), ...UNATTENDED };
  if (!bwrap && !privileges) return run(argv, { ...env, TMPDIR: tmp });

  const toolchains = findToolchains(userHome, env);
  const ownEnv = { ...withoutHostCaches(env), ...toolchains.env, ...privileges?.env, HOME: home };
  if (!bwrap) return run(argv, { ...ownEnv, TMPDIR: tmp });

  const standIns = view.guard?.standIns?.current;
  const sockets = network ? listeningSockets().filter((path) => !isWithin(path, view.root)) : [];
  const mounts = planMounts({
    workspace: view.root,
    privateDir: ownDir,
    hidden: [...host.hidden, view.privateDir, ...sockets],
    userHome,
    guarded: existingPaths(view.guard?.readOnly ?? []),
    standIns: standIns?.shown,
    readable: existingPaths([...view.readable, ...(standIns ? [standIns.folder] : [])]),
    writable: existingPaths(view.writable),
    workspaceRoots: existingPaths(host.workspaceRoots),
    toolchains: toolchains.paths,
  });
  // Until its network is open, a program gets an empty one.
  const entry = network?.entry ?? [];
  const confined = bubblewrapArguments({
    mounts,
    network: !network || entry.length > 0,
    cwd: view.workspace,
    emptyFile,
  });
  const inside = { ...(network?.environment(ownEnv) ?? ownEnv), ...standIns?.env, TMPDIR: '/tmp' };
  return run([...entry, bwrap, ...confined, ...argv], inside, view.root);
}

/** Asks the package managers in an empty sandbox. Those that lie in `root` are the model's to change, and are not asked. */
function defaultRegistries(host: Host, root: string): Promise<Entry[]> {
  const bins = existingPaths(host.env.PATH?.split(delimiter) ?? []);
  const PATH = bins.filter((bin) => !isWithin(bin, root)).join(delimiter);
  const ask = async () => {
    const workspace = mkdtempSync(join(tmpdir(), 'cyberine-'));
    const empty = confine({ ...host, env: { ...host.env, PATH } }, { workspace, privateDir: join(workspace, 'own') });
    try {
      const options = { stdin: '', timeoutMs: 60_000, limit: 100_000 };
      return addressesIn((await capture(empty.launch.bind(empty), ['/bin/sh', '-c', ASK_MANAGERS], options)).output);
    } finally {
      await rm(workspace, { recursive: true, force: true });
    }
  };
  const answer = host.registries.get(PATH) ?? ask();
  host.registries.set(PATH, answer);
  answer.catch(() => host.registries.delete(PATH));
  return answer;
}

function furnish(privateDir: string, homeFiles: Record<string, string>) {
  const [tmp, home, emptyFile] = [join(privateDir, 'tmp'), join(privateDir, 'home'), join(privateDir, 'empty')];
  mkdirSync(tmp, { recursive: true, mode: 0o700 });
  // Only a new home is furnished, since a command may have put links in any other.
  if (mkdirSync(home, { recursive: true, mode: 0o700 }) !== undefined) {
    for (const [path, text] of Object.entries(homeFiles)) {
      mkdirSync(dirname(join(home, path)), { recursive: true });
      writeFileSync(join(home, path), text);
    }
  }
  writeFileSync(emptyFile, '');
  return { tmp, home, emptyFile };
}
