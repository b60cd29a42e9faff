import { join, relative } from 'node:path';
import { Mutex } from 'async-mutex';
import { errorMessage } from '../../../workflows/support/text';
import { entryAt, hops, isWithin, linkTarget } from '../../support/paths';
import type { BackgroundProcesses } from '../background';
import { findGitLayout, gitDirsOf } from '../git-layout';
import { allObeyed, contentOf, disarm, disarmLeftovers, findPlanted, isOpen, leaveNote, type Watch } from './disarm';
import { namedBySettings, obeyedIn } from './obeyed';
import { type Repositories, RepositoryFinder, type Search } from './repositories';
import { type LaunchApart, StandIns, type StandInSetting } from './stand-ins';

/**
 * A tree with more folders is searched for repositories only after each command, and not before it too. A repository
 * that the user adds to it between two commands is therefore taken for the model's.
 */
const SMALL_TREE = 300;

export interface GuardOptions {
  /** Holds what was set aside, and the notes for `disarmLeftovers`. */
  home: string;
  /** The files that a worker would load or run, given a run's folder. They need not exist. */
  workerFiles(root: string): string[];
}

interface Setting extends GuardOptions, StandInSetting {
  /** What commands may write besides the root. */
  writable: readonly string[];
  env: NodeJS.ProcessEnv;
  userHome: string;
  background: BackgroundProcesses;
  launchApart: LaunchApart | undefined;
  warn: (message: string) => void;
}

/**
 * Keeps the model from planting, in a folder of the user's, what git or the worker would later obey outside the sandbox.
 * Such a file is mounted read-only if it exists. Mounting one that does not would leave an empty file in the user's
 * folder, so it is set aside when it appears.
 */
export class Guard {
  /** Undefined without the sandbox, where nothing is hidden from git. */
  readonly standIns: StandIns | undefined;
  private readonly turn = new Mutex();
  private readonly finder: RepositoryFinder;
  private readonly search: Search;
  private readonly outerTree: string[];
  private readonly files: string[];
  private found?: Repositories;
  private watch?: Watch;
  /** Removes the stored watch. It is set for as long as any call or process of the model's may write. */
  private removeNote?: () => void;
  private writers = 0;
  /** The content of the harmless things that the model made, which it may go on to change or remove. */
  private made = new Map<string, string | undefined>();
  private untold: string[] = [];

  constructor(private readonly setting: Setting) {
    const { root, writable, hidden, launchApart } = setting;
    const places = [root, ...writable];
    this.standIns = launchApart && new StandIns(setting, launchApart);
    // The user's git finds a repository around the folder even where commands cannot.
    const top = findGitLayout(root, () => true)?.top;
    this.outerTree = top ? [top] : [];
    this.search = {
      places,
      hidden: hidden.filter((path) => places.some((place) => isWithin(path, place))),
      outer: top && gitDirsOf(top).own,
    };
    this.finder = new RepositoryFinder(this.search);
    this.files = [...new Set(setting.workerFiles(root))];
  }

  /** The real paths that the sandbox mounts read-only. */
  get readOnly(): readonly string[] {
    return this.watch?.fixed ?? [];
  }

  /** Whether a file tool must leave this real path alone. */
  covers(real: string): boolean {
    const { fixed = [], named = [] } = this.watch ?? {};
    return (
      [...fixed, ...named.flatMap(hops)].some((path) => isWithin(real, path)) || this.files.flatMap(hops).includes(real)
    );
  }

  /** Runs something that writes for the model, and disarms what it leaves. */
  async around<Value>(body: () => Promise<Value>): Promise<Value> {
    this.writers++;
    try {
      await this.turn.runExclusive(() => this.begin());
      return await body();
    } finally {
      this.writers--;
      await this.settle();
    }
  }

  /** Sets aside what was planted, and ends the watch if nothing of the model's runs. It warns rather than rejects. */
  settle(): Promise<void> {
    const { background, home, warn, root } = this.setting;
    return this.turn.runExclusive(async () => {
      const { watch } = this;
      if (!watch || !this.removeNote) return;
      const isLast = this.writers === 0 && background.running.length === 0;
      const found = (this.found = await this.finder.find(watch.since));
      try {
        if (findPlanted(watch, found).length > 0) {
          // A process that ran meanwhile could put a symlink in the way of a move.
          this.untold.push(...(await background.whilePaused(() => disarm(watch, this.finder, home, warn))));
        }
      } catch (error) {
        return warn(`${root} may hold hooks or settings of the model's. Run nothing in it yet. ${errorMessage(error)}`);
      }
      if (!isLast) return;
      const theirs = obeyedIn(found).filter(
        ({ path }) => entryAt(path) && isOpen(path, watch) && !(path in watch.links),
      );
      this.made = new Map(theirs.map(({ path }) => [path, contentOf(path)]));
      this.removeNote();
      this.removeNote = undefined;
    });
  }

  /** What the model has not been told yet. */
  takeNews(): string | undefined {
    const names = [...new Set(this.untold.splice(0))].map((path) => relative(this.setting.root, path));
    if (names.length === 0) return undefined;
    return (
      `Set aside or undone, because git or the worker would obey it outside the sandbox: ${names.slice(0, 20).join(', ')}. ` +
      'Do not make it again, nor commit its removal. If the task needs it, give it another name and say so in your answer.'
    );
  }

  private async begin(): Promise<void> {
    // Another worker may have been killed in this folder since this one started. The survey would take what its
    // command planted for the user's.
    if (!this.found) await disarmLeftovers(this.setting.home, this.setting.warn);
    if (!this.found || this.finder.size <= SMALL_TREE) this.found = await this.finder.find();
    const trees = [...new Set([...this.outerTree, ...this.found.trees])];
    if (!this.removeNote) {
      this.watch = this.survey(this.found, trees);
      this.removeNote = leaveNote(this.watch, this.setting.home);
    }
    await this.standIns?.update(trees, this.readOnly);
  }

  /** Nothing of the model's is running, and what it planted is gone, so all that is found here is the user's. */
  private survey(found: Repositories, trees: readonly string[]): Watch {
    const { root, env, userHome } = this.setting;
    const isTheirs = (path: string) => this.made.has(path) && this.made.get(path) === contentOf(path);
    const usersTrees = [root, ...trees.filter((tree) => !isTheirs(join(tree, '.git')))];
    const named = [...new Set([...new Set(usersTrees)].flatMap((tree) => namedBySettings(tree, env, userHome)))];
    const watch: Watch = {
      ...this.search,
      since: Date.now(),
      named,
      files: this.files,
      fixed: [],
      links: {},
      texts: {},
    };
    const noteLink = (path: string) => {
      const target = isOpen(path, watch) && linkTarget(path);
      if (target) watch.links[path] = target;
    };
    found.links.forEach(noteLink);
    for (const { path, changes } of allObeyed(watch, found)) {
      const way = hops(path);
      const real = way.pop() ?? '';
      way.forEach(noteLink);
      if (!entryAt(real) || !isOpen(real, watch)) continue;
      if (changes) watch.texts[real] = contentOf(real) ?? '';
      else if (!isTheirs(real)) watch.fixed.push(real);
    }
    return watch;
  }
}
