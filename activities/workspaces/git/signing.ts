import { dirname, isAbsolute, resolve } from 'node:path';
import { localPath } from './addresses';
import { type GitOptions, gitOnline, unlessNoneFound } from './run';
import type { Source } from './source';

const SIGNING = '^(commit\\.gpgsign|gpg\\..*|user\\.(signingkey|name|email))$';
/** Git itself follows includes no deeper than this. */
const MAX_INCLUDE_DEPTH = 10;

/**
 * The settings with which the worker's git signs a commit for this source, if it does. An `includeIf` can name the
 * source by its URL or its folder. The source's own configuration is left out, since it could name any program.
 */
export async function signingFor(source: Source, options: GitOptions): Promise<Record<string, string> | undefined> {
  const gitDir = localPath(source.repo) === undefined ? options.gitDir : source.address;
  const settings = { 'remote.origin.url': source.repo };
  const rows = await readConfig(['--show-scope', '--get-regexp', SIGNING], { ...options, gitDir, settings });
  const workers = rows.filter(({ from }) => from !== 'local' && from !== 'worktree');
  const signing = Object.fromEntries(workers.map(({ name, value }) => [name, value]));
  return /^(false|no|off|0|)$/i.test(signing['commit.gpgsign'] ?? '') ? undefined : signing;
}

/** The files that may hold a key which the worker's git signs with, for any source. They need not exist. */
export async function signingKeyFiles(includedBy: string[] = []): Promise<string[]> {
  const file = includedBy.slice(-1).map((path) => `--file=${path}`);
  const flags = [...file, '--includes', '--show-origin', '--type=path'];
  const wanted = '^(user\\.signingkey|includeif\\..*\\.path)$';
  const files = [];
  for (const { from, name, value } of await readConfig([...flags, '--get-regexp', wanted], { gitDir: '/dev/null' })) {
    if (name === 'user.signingkey') {
      // Given a public key, ssh looks for the private one beside it.
      if (isAbsolute(value)) files.push(value, value.replace(/(-cert)?\.pub$/, ''));
    } else if (includedBy.length < MAX_INCLUDE_DEPTH) {
      files.push(...(await signingKeyFiles([...includedBy, resolve(dirname(from.replace(/^file:/, '')), value)])));
    }
  }
  return [...new Set(files)];
}

async function readConfig(args: string[], options: GitOptions) {
  const listing = await gitOnline(['config', '-z', ...args], options).catch(unlessNoneFound);
  const rows = [...String(listing ?? '').matchAll(/([^\0]*)\0([^\0\n]+)(?:\n([^\0]*))?\0/g)];
  return rows.map(([, from = '', name = '', value = 'true']) => ({ from, name, value }));
}
