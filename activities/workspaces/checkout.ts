import { join, resolve } from 'node:path';
import { checkRepo } from './git/addresses';
import type { Checkpoint } from './git/checkpoint-format';
import { withScratchRepository } from './git/directory';
import type { ModelRepository } from './git/model-repository';
import { type Author, NOBODY, readable } from './git/objects';
import { Remote } from './git/remote';
import { GitError, type GitOptions, gitOnline } from './git/run';
import { changesIn } from './git/setup-files';
import { Source } from './git/source';
import { Submodules } from './git/submodules';
import { WorkTree } from './git/work-tree';

/** What a pod's runs share: the checkpoint remote, the clones of sources, and the author of commits. */
export class CheckpointStore {
  readonly remote: Remote;

  /** `remote` is a git URL or a path. Nothing is made on disk before a checkout needs it. */
  constructor(private readonly options: { cacheDir: string; remote: string; author?: Author }) {
    this.remote = new Remote(options.remote, `${resolve(options.cacheDir)}.remotes`);
  }

  source(repo: string): Source {
    return new Source(repo, resolve(this.options.cacheDir));
  }

  async author(): Promise<Author> {
    return (this.options.author ??= await workersIdentity());
  }

  /** For work that needs no checkout. The repository lies in `folder`, and reads in place what this machine has. */
  async withScratchRepository<Value>(
    { repo, folder, signal }: { repo?: string; folder: string; signal: AbortSignal },
    use: (options: GitOptions & { signal: AbortSignal }) => Promise<Value>,
  ): Promise<Value> {
    const clone = repo === undefined ? undefined : await this.source(repo).createClone();
    return withScratchRepository(folder, [clone, this.remote.gitDir], (gitDir) => use({ gitDir, signal }));
  }
}

/** One tree's files on this pod. `open.ts` writes them and `checkpoint.ts` saves them, one operation at a time. */
export class Checkout {
  readonly files: WorkTree;
  readonly source: Source | undefined;
  submodules: Submodules;
  /** The model's .git, and the checkpoint that the next one follows. Undefined until the files have been written. */
  opened: { repository: ModelRepository; last: Checkpoint; line?: string } | undefined;
  /** The checkpoint that the files are known to equal. Whoever may write to them clears it first. */
  at: string | undefined;
  private readonly warnings = new Set<string>();

  /**
   * It uses the names `work`, `git` and `git-draft` in `dir`, and leaves the rest. `checkSubmodule` throws for the
   * address of a submodule that the run may not use. `lender` is another checkout of the run, whose objects it reads.
   */
  constructor(
    readonly store: CheckpointStore,
    readonly run: {
      key: string;
      dir: string;
      repo?: string;
      lender?: WorkTree;
      checkSubmodule?: (repo: string) => Promise<void>;
    },
  ) {
    this.files = new WorkTree(resolve(run.dir));
    this.source = run.repo === undefined ? undefined : store.source(run.repo);
    this.submodules = new Submodules(this, this.files);
  }

  /** What git needs to read, outside the work tree, when the model runs it there. */
  get readable(): string[] {
    const { gitDir, usesLfs } = this.files;
    const lenders = [this.source?.clone, this.run.lender?.gitDir];
    const dirs = [gitDir, ...lenders, ...this.submodules.gitDirs, usesLfs && join(gitDir, 'lfs')];
    return dirs.flatMap((dir) => (dir ? join(dir, 'objects') : []));
  }

  /** Its own files, and those of its submodules. */
  get workTrees(): Submodules['workTrees'] {
    return [{ prefix: '', files: this.files }, ...this.submodules.workTrees];
  }

  /** The top-most paths that git ignores, from the top of the checkout. */
  async ignoredPaths(signal: AbortSignal): Promise<string[]> {
    const found: string[][] = [];
    for (const { files, prefix } of this.workTrees)
      found.push((await files.ignoredPaths(signal)).map((path) => prefix + path));
    return found.flat();
  }

  /** The top-most paths that are new since the files were written, and whether any other file has changed. */
  async changes(signal: AbortSignal): Promise<{ added: string[]; edited: boolean }> {
    const all = { added: [] as string[], edited: false };
    for (const { files, prefix } of this.workTrees) {
      const { added, edited } = await changesIn(files, signal);
      all.added = all.added.concat(added.map((path) => prefix + readable(path)));
      all.edited ||= edited;
    }
    return all;
  }

  author(): Promise<Author> {
    return this.store.author();
  }

  /** For the address of a submodule. */
  async sourceAt(repo: string): Promise<Source> {
    checkRepo(repo);
    await this.run.checkSubmodule?.(repo);
    return this.store.source(repo);
  }

  /** Notes for the model what a checkpoint cannot keep. */
  warn(text: string): void {
    this.warnings.add(text);
  }

  takeWarnings(): string[] {
    const warnings = [...this.warnings];
    this.warnings.clear();
    return warnings;
  }
}

/** Whom the worker's own git would name, short of guessing from the user's and the host's names. */
async function workersIdentity(): Promise<Author> {
  const { GIT_AUTHOR_NAME, GIT_AUTHOR_EMAIL } = process.env;
  const settings = { 'user.useConfigOnly': 'true' };
  const options = { gitDir: '/dev/null', env: { GIT_AUTHOR_NAME, GIT_AUTHOR_EMAIL }, settings };
  const identity = await gitOnline(['var', 'GIT_AUTHOR_IDENT'], options).catch((error: unknown) => {
    if (!(error instanceof GitError)) throw error;
  });
  const [, name, email] = /^(.+) <(.+)> /.exec(identity?.toString() ?? '') ?? [];
  return name && email ? { name, email } : NOBODY;
}
