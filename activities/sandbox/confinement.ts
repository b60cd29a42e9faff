import { existsSync, mkdirSync, mkdtempSync, writeFileSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, dirname, join } from 'node:path';
import { shellWord } from '../../workflows/support/text';
import { existingPaths, isWithin, realPath } from '../support/paths';
import { spawnTethered, type TetheredProcess } from '../support/programs';
import { BackgroundProcesses } from './background';
import { capture, type Captured, type CaptureOptions, type Launch } from './capture';
import {
  explainWithheld,
  findToolchains,
  passwdWith,
  UNATTENDED,
  withoutHostCaches,
  withoutSecrets,
} from './environment';
import { findGitLayout } from './git-layout';
import { Guard, type GuardOptions } from './guard';
import { bubblewrapArguments, listeningSockets, planMounts } from './mounts';
import { type NetworkRules, TreeNetwork } from './network';
import type { Entry } from './network/hosts';
import { addressesIn, ASK_MANAGERS } from './network/registries';
import { OutputFiles, type TempFolder } from './output';

/** What all runs on a worker share. */
export interface Host {
  hidden: readonly string[];
  workspaceRoots: readonly string[];
  guard?: GuardOptions;
  warn: (message: string) => void;
  env: NodeJS.ProcessEnv;
  /** The variables that the operator passes on, whatever they look like. */
  passed?: NodeJS.ProcessEnv;
  /** The names of the worker's variables that commands lack, and that the operator could pass on. */
  withheld?: readonly string[];
  /** Undefined where commands run without the sandbox. */
  bwrap: string | undefined;
  userHome: string;
  /** Why no command may run on this worker. */
  refusal?: string;
  /** The files that the sandbox puts in a command's home folder, by their paths. */
  homeFiles: Record<string, string>;
  /** Left out where commands have the worker's network. */
  rules?: NetworkRules;
  /** The registries that the package managers on each PATH have named. */
  registries: Map<string, Promise<Entry[]>>;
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

/** What an operator's command may have and the model's may not. */
export interface Privileges {
  /** True gives it the worker's own network, whatever the sandbox's own setting. */
  network?: boolean;
  /** Added to its environment, secrets included. */
  env?: Readonly<Record<string, string>>;
}

export interface CommandAccess {
  /** With these, a command gets an empty home and temp folder that no other program sees, and that go when it ends. */
  privileges?: Privileges;
  /** Takes the place of the tree's network. */
  network?: TreeNetwork;
  /** Gets the real path of the command's temp folder once it has ended, before a privileged one's is removed. */
  onEnd?: (tmp: string) => void;
}

export type CarriedOver = Partial<Pick<Confinement, 'outputs' | 'background' | 'network'>>;

/** The bounds on what the model may do in one run's workspace. Every untrusted program starts here. */
export class Confinement {
  /** The real path of the folder that the model may change: the workspace, or one around it. */
  readonly root: string;
  /** The top of the repository that the root is part of, or else the root. Commands can read all of it. */
  readonly top: string;
  /** Real paths of files and folders that the model may neither read nor write, even inside `top`. */
  readonly hidden: readonly string[];
  readonly sandboxed: boolean;
  readonly homeFiles: Readonly<Record<string, string>>;
  /** The real paths of all that a sandboxed setup leaves outside the root and its `.git`. They may not exist yet. */
  readonly ownFolders: ReturnType<typeof foldersIn>;
  readonly tmp: TempFolder;
  readonly outputs: OutputFiles;
  readonly background: BackgroundProcesses;
  /** Undefined where commands have the worker's own network. */
  readonly network: TreeNetwork | undefined;
  /** Only a folder of the user's has one. Whatever writes there for the model runs inside its `around`. */
  readonly guard: Guard | undefined;
  private readonly workspace: string;
  private readonly privateDir: string;
  private readonly readable: readonly string[];
  /** The repository's `.git`, where it lies outside the root. */
  private readonly writable: readonly string[];

  /** With `earlier`, which was for the same run, its network, background processes and output files carry over. */
  constructor(
    private readonly host: Host,
    places: RunPlaces,
    earlier?: CarriedOver,
  ) {
    const { bwrap, rules, hidden } = host;
    const workspace = (this.workspace = realPath(places.workspace));
    const root = (this.root = realPath(places.root ?? workspace));
    if (!isWithin(workspace, root)) throw new Error(`The workspace ${workspace} lies outside its root ${root}.`);
    const isAllowed = (path: string) =>
      existingPaths(host.workspaceRoots).some((each) => isWithin(path, each)) &&
      !hidden.some((each) => isWithin(path, each));
    const git = findGitLayout(root, isAllowed);
    const top = (this.top = git?.top ?? root);
    this.hidden = hidden.filter((path) => isWithin(path, top));
    // Git would take the files that it cannot see for deleted.
    this.readable = [...(places.readable ?? []), top, foldersIn(realPath(places.privateDir)).exports];
    const writable = (this.writable = git && !isWithin(git.gitDir, root) ? [git.gitDir] : []);

    const privateDir = (this.privateDir = realPath(places.privateDir));
    this.sandboxed = bwrap !== undefined;
    this.homeFiles = host.homeFiles;
    this.ownFolders = foldersIn(privateDir);
    this.tmp = { real: this.ownFolders.tmp, path: bwrap ? '/tmp' : this.ownFolders.tmp };
    this.outputs = earlier?.outputs ?? new OutputFiles(this.tmp);
    const background = (this.background = earlier?.background ?? new BackgroundProcesses(this.outputs));
    const own = { hostsFile: join(privateDir, 'hosts'), registries: () => defaultRegistries(host, root) };
    this.network = earlier?.network ?? (rules && new TreeNetwork({ ...rules, ...own }));

    if (!places.isUsers || !host.guard) return;
    const launchApart = bwrap ? (argv: string[], ownDir: string) => this.start(argv, ownDir, this.network) : undefined;
    this.guard = new Guard({ ...host, ...host.guard, root, top, privateDir, writable, background, launchApart });
  }

  /** Runs a command to its end. Output that is cut is kept whole in the run's temp folder. */
  async run(
    argv: readonly string[],
    options: CaptureOptions,
    { privileges, network = this.network, onEnd }: CommandAccess = {},
  ): Promise<Captured> {
    await this.ready(network);
    // The whole output of a privileged command would keep its secrets where the model can read them.
    const files = privileges ? undefined : this.outputs;
    mkdirSync(this.privateDir, { recursive: true, mode: 0o700 });
    const ownDir = privileges ? mkdtempSync(join(this.privateDir, 'apart-')) : this.privateDir;
    const launch: Launch = (command, args) =>
      this.start([command, ...args], ownDir, privileges?.network ? undefined : network, privileges);
    try {
      const ran = await capture(launch, argv, { ...options, files });
      onEnd?.(foldersIn(ownDir).tmp);
      return ran;
    } finally {
      // What cannot be removed now goes with the run's folder.
      if (privileges) await rm(ownDir, { recursive: true, force: true }).catch(() => undefined);
    }
  }

  /** The line of bash that applies the setup's exports. It runs inside the sandbox, so none of them reaches bubblewrap. */
  get applyExports(): string {
    const file = join(this.ownFolders.exports, 'env.sh');
    return existsSync(file) ? `. ${shellWord(file)}` : ':';
  }

  setExports(script: string): void {
    mkdirSync(this.ownFolders.exports, { recursive: true, mode: 0o700 });
    writeFileSync(join(this.ownFolders.exports, 'env.sh'), script);
  }

  /** What a failed command may have lacked, to judge by its output. With `all`, also what the output does not point to. */
  explainWithheld(output: string, all: boolean): string | undefined {
    return explainWithheld(output, this.host.withheld ?? [], all, this.sandboxed ? this.host.env.PATH : undefined);
  }

  /** Each command waits for this, which opens its network. It rejects where none may run, for want of the sandbox. */
  async ready(network = this.network): Promise<void> {
    if (this.host.refusal) throw new Error(this.host.refusal);
    await network?.open();
  }

  /** Starts an untrusted program in the workspace, with no credentials, in the sandbox where there is one. */
  readonly launch: Launch = (command, args) => this.start([command, ...args], this.privateDir, this.network);

  /** `ownDir` holds the program's home and temp folders. With no `network`, the program has the worker's. */
  private start(argv: string[], ownDir: string, network?: TreeNetwork, privileges?: Privileges): TetheredProcess {
    const { host, root, workspace } = this;
    const { bwrap, userHome } = host;
    const spawn = ([command = '', ...args]: string[], env: NodeJS.ProcessEnv, cwd = workspace) =>
      spawnTethered(command, args, { cwd, env });
    const { tmp, shm, home, emptyFile, passwd } = furnish(ownDir, host.homeFiles);
    const env = { ...withoutSecrets(host.env), ...UNATTENDED, ...host.passed };
    if (!bwrap && !privileges) return spawn(argv, { ...env, TMPDIR: tmp });

    const toolchains = findToolchains(userHome, env);
    const ownEnv = { ...withoutHostCaches(env), ...host.passed, ...toolchains.env, ...privileges?.env, HOME: home };
    if (!bwrap) return spawn(argv, { ...ownEnv, TMPDIR: tmp });

    const standIns = this.guard?.standIns?.current;
    const sockets = network ? listeningSockets().filter((path) => !isWithin(path, root)) : [];
    const mounts = planMounts({
      workspace: root,
      privateDir: ownDir,
      hidden: [...host.hidden, this.privateDir, ...sockets],
      userHome,
      guarded: existingPaths(this.guard?.readOnly ?? []),
      standIns: standIns?.shown,
      readable: existingPaths([...this.readable, ...(standIns ? [standIns.folder] : [])]),
      writable: existingPaths(this.writable),
      workspaceRoots: existingPaths(host.workspaceRoots),
      toolchains: toolchains.paths,
    });
    // Until the tree's network is open, a program gets an empty one.
    const entry = network?.entry ?? [];
    const sharesNetwork = !network || entry.length > 0;
    const confined = bubblewrapArguments(mounts, { sharesNetwork, cwd: workspace, emptyFile, shm, passwd });
    const inside = { ...(network?.environment(ownEnv) ?? ownEnv), ...standIns?.env, TMPDIR: '/tmp' };
    return spawn([...entry, bwrap, ...confined, ...argv], inside, root);
  }
}

/**
 * `shm` shows as /dev/shm. It is on disk, since files in memory belong to no process that could be killed for them.
 * Commands can only read `exports`, so that the model cannot put a command of its own before the check.
 */
function foldersIn(dir: string) {
  return { home: join(dir, 'home'), tmp: join(dir, 'tmp'), shm: join(dir, 'shm'), exports: join(dir, 'exports') };
}

function furnish(ownDir: string, homeFiles: Record<string, string>) {
  const { home, tmp, shm } = foldersIn(ownDir);
  for (const folder of [tmp, shm]) mkdirSync(folder, { recursive: true, mode: 0o700 });
  // Only a new home gets the files, since a command may have put links in any other.
  if (mkdirSync(home, { recursive: true, mode: 0o700 }) !== undefined) {
    for (const [path, text] of Object.entries(homeFiles)) {
      mkdirSync(dirname(join(home, path)), { recursive: true });
      writeFileSync(join(home, path), text);
    }
  }
  const [emptyFile, passwd] = [join(ownDir, 'empty'), join(ownDir, 'passwd')];
  writeFileSync(emptyFile, '');
  // A command that is running has this file mounted, so it is written only once.
  if (!existsSync(passwd)) writeFileSync(passwd, passwdWith(home));
  return { home, tmp, shm, emptyFile, passwd };
}

/** Asks the package managers in an empty sandbox. Those that lie in `root` are the model's to change, and are not asked. */
function defaultRegistries(host: Host, root: string): Promise<Entry[]> {
  const bins = existingPaths(host.env.PATH?.split(delimiter) ?? []);
  const PATH = bins.filter((bin) => !isWithin(bin, root)).join(delimiter);
  const ask = async () => {
    const workspace = mkdtempSync(join(tmpdir(), 'cyberine-'));
    const places = { workspace, privateDir: join(workspace, 'own') };
    const launch: Launch = new Confinement({ ...host, env: { ...host.env, PATH } }, places).launch;
    try {
      const options = { stdin: '', timeoutMs: 60_000, limit: 100_000 };
      return addressesIn((await capture(launch, ['/bin/sh', '-c', ASK_MANAGERS], options)).output);
    } finally {
      await rm(workspace, { recursive: true, force: true });
    }
  };
  const answer = host.registries.get(PATH) ?? ask();
  host.registries.set(PATH, answer);
  answer.catch(() => host.registries.delete(PATH));
  return answer;
}
