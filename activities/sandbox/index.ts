import { mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';
import { spawnTethered } from '../support/tethered-process';
import { BackgroundProcesses } from './background';
import { bubblewrapArguments, probeBubblewrap } from './bubblewrap';
import type { Confinement, Privileges } from './confinement';
import { credentialPaths } from './credentials';
import { UNATTENDED, withoutHostCaches, withoutSecrets } from './environment';
import { findGitLayout } from './git-layout';
import { Guard, type GuardOptions } from './guard';
import { planMounts } from './mounts';
import { OutputFiles } from './output-files';
import { attempt, existingPaths, isWithin, realPath } from './paths';
import { PrivateNetwork } from './private-network';
import { findToolchains } from './toolchains';

export interface SandboxOptions {
  mode: 'auto' | 'required' | 'off';
  network: boolean;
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
  /** With `earlier`, which was for the same run, its background processes and output files carry over. */
  confine(places: RunPlaces, earlier?: Confinement): Confinement;
}

/** The user's own git settings are hidden, and git refuses to commit without a name. */
const GIT_IDENTITY = '[user]\n\tname = cyberine\n\temail = cyberine@localhost\n';

/** What all runs on a worker share. */
interface Host extends SandboxOptions {
  env: NodeJS.ProcessEnv;
  bwrap: string | undefined;
  userHome: string;
}

/** One run's view of the host. Real paths. */
interface View {
  workspace: string;
  root: string;
  privateDir: string;
  readable: readonly string[];
  writable: readonly string[];
  privateNetwork: PrivateNetwork | undefined;
  guard?: Guard;
}

export async function createSandbox(options: SandboxOptions): Promise<Sandbox> {
  const { env = process.env } = options;
  const bwrap = await chooseBubblewrap(options);
  const userHome = realPath(env.HOME ?? homedir());
  const hidden = [...options.hidden, ...credentialPaths(userHome, env)]
    .flatMap((path) => attempt(() => realPath(path)) ?? [])
    // Pointing a setting at /dev/null is a common way to turn it off.
    .filter((path) => path !== '/dev/null');
  return { confine: (places, earlier) => confine({ ...options, env, bwrap, userHome, hidden }, places, earlier) };
}

function confine(host: Host, places: RunPlaces, earlier?: Confinement): Confinement {
  const { bwrap, network, hidden } = host;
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
  const background =
    earlier?.background ??
    new BackgroundProcesses(outputs, bwrap && !network ? new PrivateNetwork(bwrap, host.env.PATH) : undefined);
  const view: View = {
    workspace,
    root,
    privateDir,
    // Git would take the files that it cannot see for deleted.
    readable: [...(places.readable ?? []), top],
    writable: git && !isWithin(git.gitDir, root) ? [git.gitDir] : [],
    privateNetwork: background.network,
  };
  if (places.isUsers && host.guard) {
    const launchApart = (argv: string[], ownDir: string) => start(host, view, argv, ownDir, {});
    view.guard = new Guard({
      ...host,
      ...host.guard,
      ...view,
      top,
      background,
      launchApart: bwrap ? launchApart : undefined,
    });
  }
  const launch: Confinement['launch'] = (command, args, privileges) => {
    if (!privileges) return start(host, view, [command, ...args], privateDir);
    mkdirSync(privateDir, { recursive: true, mode: 0o700 });
    const apart = mkdtempSync(join(privateDir, 'apart-'));
    const started = start(host, view, [command, ...args], apart, privileges);
    // What cannot be removed now goes with the run's folder.
    started.child.once('close', () => void rm(apart, { recursive: true, force: true }).catch(() => undefined));
    return started;
  };
  return {
    root,
    top,
    hidden: hidden.filter((path) => isWithin(path, top)),
    sandboxed: bwrap !== undefined,
    network: network || !bwrap,
    home: bwrap && join(privateDir, 'home'),
    tmp,
    outputs,
    background,
    guard: view.guard,
    launch,
  };
}

/** `ownDir` holds the program's home and temp folders. */
function start(host: Host, view: View, argv: readonly string[], ownDir: string, privileges?: Privileges) {
  const { bwrap, userHome } = host;
  const run = ([command = '', ...args]: readonly string[], env: NodeJS.ProcessEnv, cwd = view.workspace) =>
    spawnTethered(command, args, { cwd, env });
  const { tmp, home, emptyFile } = furnish(ownDir);
  const env = { ...withoutSecrets(host.env), ...UNATTENDED };
  if (!bwrap && !privileges) return run(argv, { ...env, TMPDIR: tmp });

  const toolchains = findToolchains(userHome, env);
  const ownEnv = { ...withoutHostCaches(env), ...toolchains.env, ...privileges?.env, HOME: home };
  if (!bwrap) return run(argv, { ...ownEnv, TMPDIR: tmp });

  const standIns = view.guard?.standIns?.current;
  const mounts = planMounts({
    workspace: view.root,
    privateDir: ownDir,
    hidden: [...host.hidden, view.privateDir],
    userHome,
    guarded: existingPaths(view.guard?.readOnly ?? []),
    standIns: standIns?.shown,
    readable: existingPaths([...view.readable, ...(standIns ? [standIns.folder] : [])]),
    writable: existingPaths(view.writable),
    workspaceRoots: existingPaths(host.workspaceRoots),
    toolchains: toolchains.paths,
  });
  const entry = privileges ? [] : (view.privateNetwork?.entry ?? []);
  const network = host.network || privileges?.network === true || entry.length > 0;
  const confined = bubblewrapArguments({ mounts, network, cwd: view.workspace, emptyFile });
  return run([...entry, bwrap, ...confined, ...argv], { ...ownEnv, ...standIns?.env, TMPDIR: '/tmp' }, view.root);
}

async function chooseBubblewrap({
  mode,
  network,
  warn,
  env = process.env,
}: SandboxOptions): Promise<string | undefined> {
  const exposed = "can reach the network and every file that the worker's user can";
  if (mode === 'off') {
    if (!network) warn(`sandboxNetwork has no effect while sandbox is 'off': commands ${exposed}.`);
    return undefined;
  }
  const probe = await probeBubblewrap(network, env);
  if ('path' in probe) return probe.path;
  const fix = 'Install bubblewrap and allow user namespaces';
  if (mode === 'required') throw new Error(`sandbox is 'required', but ${probe.problem}. ${fix}, or set it to 'auto'.`);
  warn(`Commands run without a sandbox and ${exposed}: ${probe.problem}. ${fix}, or set sandbox to 'off'.`);
  return undefined;
}

function furnish(privateDir: string) {
  const [tmp, home, emptyFile] = [join(privateDir, 'tmp'), join(privateDir, 'home'), join(privateDir, 'empty')];
  mkdirSync(tmp, { recursive: true, mode: 0o700 });
  mkdirSync(home, { recursive: true, mode: 0o700 });
  // It never replaces, nor follows, what a command has put there.
  attempt(() => writeFileSync(join(home, '.gitconfig'), GIT_IDENTITY, { flag: 'wx' }));
  writeFileSync(emptyFile, '');
  return { tmp, home, emptyFile };
}
