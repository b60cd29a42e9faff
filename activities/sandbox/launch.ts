import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { spawnTethered } from '../support/programs';
import { bubblewrapArguments } from './bubblewrap';
import type { Privileges } from './confinement';
import { UNATTENDED, withoutHostCaches, withoutSecrets } from './environment';
import type { Guard, GuardOptions } from './guard';
import { planMounts } from './mounts';
import type { NetworkRules, TreeNetwork } from './network';
import type { Entry } from './network/hosts';
import { listeningSockets } from './network/loopback';
import { existingPaths, isWithin } from '../support/paths';
import { findToolchains } from './toolchains';

/** What all runs on a worker share. */
export interface Host {
  hidden: readonly string[];
  workspaceRoots: readonly string[];
  guard?: GuardOptions;
  warn: (message: string) => void;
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
export interface View {
  workspace: string;
  root: string;
  privateDir: string;
  readable: readonly string[];
  writable: readonly string[];
  guard?: Guard;
}

/** Starts a program, in the sandbox where there is one. `ownDir` holds the program's home and temp folders. */
export function start(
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
  const { tmp, shm, home, emptyFile } = furnish(ownDir, host.homeFiles);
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
    shm,
  });
  const inside = { ...(network?.environment(ownEnv) ?? ownEnv), ...standIns?.env, TMPDIR: '/tmp' };
  return run([...entry, bwrap, ...confined, ...argv], inside, view.root);
}

function furnish(privateDir: string, homeFiles: Record<string, string>) {
  const at = (name: string) => join(privateDir, name);
  const [tmp, shm, home, emptyFile] = [at('tmp'), at('shm'), at('home'), at('empty')];
  for (const folder of [tmp, shm]) mkdirSync(folder, { recursive: true, mode: 0o700 });
  // Only a new home is furnished, since a command may have put links in any other.
  if (mkdirSync(home, { recursive: true, mode: 0o700 }) !== undefined) {
    for (const [path, text] of Object.entries(homeFiles)) {
      mkdirSync(dirname(join(home, path)), { recursive: true });
      writeFileSync(join(home, path), text);
    }
  }
  writeFileSync(emptyFile, '');
  return { tmp, shm, home, emptyFile };
}
