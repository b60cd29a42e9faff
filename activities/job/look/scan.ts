// Searches what commits hold for secrets. Objects pass as one stream, so neither their number nor their size is a limit.
import type * as Preset from '@secretlint/secretlint-rule-preset-recommend';
import { spawnTethered, streamOutput } from '../../support/programs';
import { knownSecrets, scrub } from '../../support/secrets';
import { bytes, lines } from '../../workspaces/git/objects';
import { git, type GitOptions, unlessNoneFound } from '../../workspaces/git/run';

/** A larger file is searched only for the secrets that the worker knows. GitHub warns of a file from this size. */
export const LARGE_BYTES = 50 * 2 ** 20;
const WINDOW_BYTES = 1_000_000;
/** Windows overlap by more than the longest key. */
const OVERLAP_BYTES = 20_000;
/** How many finds are kept apart, and how many of their lines are looked up in the base. The rest count as new. */
const MAX_COMPARED = 1000;

/** Secretlint misses PGP keys, encrypted ones, and most of those on elliptic curves. */
const PRIVATE_KEY = /-----BEGIN [A-Z\d ]{0,20}PRIVATE KEY(?: BLOCK)?-----(?:(?!-----)[^]){0,16000}-----END/g;
/** Unlike `postgres`, `test123`, `xoxb-your-token` or `ghp_xxxxxxxx`, which samples and tests are full of. */
const SEEMS_REAL = /^(?!.*x{8})((?=.*\d).{8}|.*[a-z]{16})/is;
const PASSWORD_IN_URL = /:\/\/[^:/]+:([^@]+)@/;
/** ELF, which core dumps are too, and Mach-O, after the line with which `git cat-file --batch` starts a file. */
const MACHINE_CODE = / blob \d+\n(?:\x7fELF|\xcf\xfa\xed\xfe)/g;

/** Texts that follow each other in one stream, each from its offset. */
export interface Stream {
  chunks: AsyncIterable<Buffer> | Buffer[];
  parts: { id: string; offset: number }[];
  isLarge?: boolean;
}

export interface Hit {
  kind: 'known' | 'likely' | 'compiled';
  id: string;
  /** In latin1. It is empty if it was not kept. */
  value: string;
}

/** For a git command whose output may not fit in memory. */
export async function* gitStream(args: string[], options: GitOptions, input = '') {
  const { gitDir, signal = new AbortController().signal } = options;
  const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1', GIT_NO_REPLACE_OBJECTS: '1' };
  const started = spawnTethered('git', [`--git-dir=${gitDir}`, ...args], { cwd: '/', env });
  started.child.stdin.write(input);
  yield* streamOutput(started, signal, 'Git could not read the commits.');
}

/** `rows` are from `git cat-file --batch-check`. */
export async function streamOfObjects(rows: string[], options: GitOptions): Promise<Stream> {
  let length = 0;
  const parts = rows.map((row) => {
    const offset = length;
    length += row.length + sizeOf(row) + 2;
    return { id: row.slice(0, 40), offset };
  });
  const [args, input] = [['cat-file', '--batch'], lines(parts.map(({ id }) => id))];
  // Most work is small, and `git` starts its program at less cost.
  const chunks = length < WINDOW_BYTES ? [await git(args, { ...options, input })] : gitStream(args, options, input);
  return { chunks, parts };
}

export const sizeOf = (row: string) => Number(row.split(' ')[2]);

/** The stream as latin1 texts that overlap. */
export async function* windowsOf(chunks: Stream['chunks']) {
  let [text, offset] = ['', 0];
  for await (const chunk of chunks) {
    text += chunk.toString('latin1');
    if (text.length < WINDOW_BYTES) continue;
    yield { text, offset };
    [text, offset] = [text.slice(-OVERLAP_BYTES), offset + text.length - OVERLAP_BYTES];
  }
  yield { text, offset };
}

/** What the streams hold, but for the values that a file in one of the commits `before` has too. */
export async function scan(streams: AsyncIterable<Stream>, before: string[], options: GitOptions): Promise<Hit[]> {
  // Scrubbing makes the worker read its keys' files again.
  scrub('');
  const known = [...knownSecrets].map((secret) => Buffer.from(secret).toString('latin1'));
  const hits = new Map<string, Hit>();
  for await (const { chunks, parts, isLarge } of streams) {
    for await (const { text, offset } of windowsOf(chunks)) {
      options.signal?.throwIfAborted();
      const begun = parts.filter((part) => part.offset < offset + text.length);
      const add = (kind: Hit['kind'], at: number, found = '') => {
        const id = begun.findLast((part) => part.offset <= offset + at)?.id ?? '';
        // The copy lets go of the window.
        const value = kind === 'known' ? found : hits.size < MAX_COMPARED ? bytes(found).toString('latin1') : '';
        hits.set(kind + id + value, { kind, id, value });
      };
      for (const secret of known) {
        for (let at = -1; (at = text.indexOf(secret, at + 1)) >= 0;) add('known', at, secret);
      }
      if (isLarge) continue;
      for (const { index } of text.matchAll(MACHINE_CODE)) add('compiled', index);
      for (const { index, 0: key } of text.matchAll(PRIVATE_KEY))
        if (/[a-z\d+/]{32}/i.test(key)) add('likely', index, key);
      await secretlint(text, (at, value) => add('likely', at, value));
    }
  }
  return withoutOld([...hits.values()], before, options);
}

/**
 * Runs the recommended rules, but for the filter that obeys `secretlint-disable` comments. It does without secretlint's
 * core, whose profiler keeps a record of every text for the life of the process, and gets slower with each.
 */
async function secretlint(content: string, found: (at: number, value: string) => void): Promise<void> {
  // The preset is an ES module. Loading it late lets a CommonJS jest project import this package.
  // eslint-disable-next-line @typescript-eslint/no-require-imports
  const { rules } = require('@secretlint/secretlint-rule-preset-recommend') as typeof Preset;
  const report = ({ range: [from, to] }: { range: [number, number] }) => {
    // Some rules give a range that ends before the secret does.
    const value = content.slice(from, to) + (/^[\w+/=-]*/.exec(content.slice(to, to + 200))?.[0] ?? '');
    if (SEEMS_REAL.test(PASSWORD_IN_URL.exec(value)?.[1] ?? value)) found(from, value);
  };
  const context = { report, createTranslator: () => () => '' };
  const source = { content, filePath: content.includes(':_authToken=') ? '.npmrc' : '' };
  for (const rule of rules as unknown as Rule[]) {
    if (!rule.meta.id.endsWith('filter-comments')) await rule.create(context, {}).file(source);
  }
}

interface Rule {
  meta: { id: string };
  create(context: object, options: object): { file(source: object): Promise<void> | void };
}

async function withoutOld(hits: Hit[], before: string[], options: GitOptions): Promise<Hit[]> {
  const linesOf = ({ value }: Hit): string[] => value.match(/[^\0\s][^\0\r\n]*/g) ?? [];
  const wanted = [...new Set(hits.flatMap(linesOf))].slice(0, MAX_COMPARED);
  if (wanted.length === 0) return hits;
  const args = ['grep', '--text', '--only-matching', '-h', '--fixed-strings', '-f', '-', ...before, '--'];
  const output = await git(args, { ...options, input: bytes(lines(wanted)) }).catch(unlessNoneFound);
  const old = new Set(wanted.filter((line) => output?.includes(line, 0, 'latin1')));
  return hits.filter((hit) => !hit.value || !linesOf(hit).every((line) => old.has(line)));
}
