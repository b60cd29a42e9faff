import { spawn } from 'node:child_process';
import { createHash, randomUUID } from 'node:crypto';
import { mkdir, readdir, readFile, rename, rm, writeFile } from 'node:fs/promises';
import { tmpdir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { lock } from 'proper-lockfile';
import { remove } from '../../support/remove';

/** For the repositories that only the worker uses. It outranks the user's own configuration. */
export const PRIVATE_CONFIG = `[core]
  bare = true
  hooksPath = /dev/null
  fsmonitor = false
  ignoreCase = false
  protectNTFS = false
[fetch]
  # A pack arrives whole or not at all, so a commit that is present is complete.
  unpackLimit = 1
  writeCommitGraph = false
[push]
  gpgSign = false
  followTags = false
  recurseSubmodules = no
[gc]
  autoDetach = false
  # Checkouts borrow objects that no ref here leads to.
  pruneExpire = never
[maintenance]
  autoDetach = false
`;

/** Any text, as a value or a section's name in a configuration file. */
export const setting = (text: string) => `"${text.replace(/["\\]/g, '\\$&').replace(/\p{Cc}/gu, ' ')}"`;

/** Makes any text fit to name a ref or a file. */
export const safeName = (text: string) => createHash('sha256').update(text).digest('hex').slice(0, 32);

/**
 * Does what `git init` does, with no process and no user templates. Several callers may race to make the same one.
 * `files` are by relative path, and `borrow` are git directories whose objects the new one reads in place.
 */
export async function createGitDirectory(
  gitDir: string,
  files: Record<string, string> = {},
  borrow: (string | undefined)[] = [],
): Promise<void> {
  const all: Record<string, string> = { config: PRIVATE_CONFIG, ...files };
  const lenders = borrow.filter((dir) => dir !== undefined);
  if (lenders.length > 0) all['objects/info/alternates'] = lenders.map((dir) => `${dir}/objects\n`).join('');
  // Git must know where the history of a shallow lender ends.
  const shallow = await Promise.all(lenders.map((dir) => readFile(join(dir, 'shallow'), 'utf8').catch(() => '')));
  if (shallow.some(Boolean)) all.shallow = shallow.join('');
  await Promise.all(['objects', 'refs'].map((name) => mkdir(join(gitDir, name), { recursive: true })));
  await Promise.all(Object.entries(all).map(([name, text]) => writeWhole(join(gitDir, name), text)));
  // Last, because this is what makes it a repository.
  await writeWhole(join(gitDir, 'HEAD'), 'ref: refs/heads/main\n');
}

/**
 * Lends `use` an empty repository that borrows from `borrow`. A pod passes its run's `folder`, which its sweep removes
 * even after a crash. With no folder, as for a command, a process waits to remove the repository if this one is killed.
 */
export async function withScratchRepository<Value>(
  folder: string | undefined,
  borrow: (string | undefined)[],
  use: (gitDir: string) => Promise<Value>,
): Promise<Value> {
  const gitDir = resolve(folder ?? tmpdir(), `cyberine-git-${randomUUID()}`);
  const janitor = folder ? undefined : spawn('/bin/sh', ['-c', 'read _; rm -rf "$0"', gitDir], { detached: true });
  try {
    await mkdir(gitDir, { recursive: true, mode: 0o700 });
    await createGitDirectory(gitDir, {}, borrow);
    return await use(gitDir);
  } finally {
    await remove(gitDir);
    janitor?.kill();
  }
}

/** Takes a lock beside `folder`, which all processes respect, and returns what releases it. Undefined if another has it. */
export async function tryLock(folder: string): Promise<(() => Promise<void>) | undefined> {
  try {
    // A frozen worker loses the lock. That can fail a git command, which is retried, and must not end the process.
    const release = await lock(folder, { stale: 10_000, update: 2000, onCompromised: () => undefined });
    return () => release().catch(() => undefined);
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'ELOCKED') return undefined;
    throw error;
  }
}

/** Removes the locks of a git that was killed. The caller makes sure that none is running there. */
export async function removeStaleLocks(gitDir: string): Promise<void> {
  const refs = await readdir(join(gitDir, 'refs'), { recursive: true });
  const names = [...(await readdir(gitDir)), ...refs.map((name) => join('refs', name))];
  const locks = names.filter((name) => name.endsWith('.lock'));
  await Promise.all(locks.map((name) => rm(join(gitDir, name), { force: true })));
}

export async function writeWhole(file: string, text: Buffer | string): Promise<void> {
  const draft = `${file}.${randomUUID()}`;
  await mkdir(dirname(file), { recursive: true });
  await writeFile(draft, text);
  await rename(draft, file);
}
