import { mkdirSync, mkdtempSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { delimiter, join } from 'node:path';
import { BackgroundProcesses } from './background';
import { capture } from './capture';
import type { Confinement } from './confinement';
import { findGitLayout } from './git-layout';
import { Guard } from './guard';
import { type Host, start, type View } from './launch';
import { TreeNetwork } from './network';
import type { Entry } from './network/hosts';
import { addressesIn, ASK_MANAGERS } from './network/registries';
import { OutputFiles } from './output-files';
import { existingPaths, isWithin, realPath } from '../support/paths';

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

export function confine(host: Host, places: RunPlaces, earlier?: Confinement): Confinement {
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
    async ready(through = network) {
      if (host.refusal) throw new Error(host.refusal);
      await through?.open();
    },
    launch,
  };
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
