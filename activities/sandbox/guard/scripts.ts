import { dirname, join, resolve } from 'node:path';
import { attempt, entryAt, realPath, smallFile } from '../../support/paths';

const EXTENSIONS = ['js', 'mjs', 'cjs', 'jsx', 'ts', 'mts', 'cts', 'tsx', 'json'];
const MODULE = /\.[cm]?[jt]sx?$/;
const SCRIPT = /\.([cm]?[jt]sx?|(ba|z)?sh|py|rb|pl|php|lua|awk|jq|jar)$/;
const IMPORT = /(?<!\bimport type [^;'"]*)\b(?:from|import|require)\s*\(?\s*['"`](\.{0,2}\/[^'"`\n]*|\.\.?)['"`]/g;

/** Installed packages stay writable, or no package manager could work. */
const isOwn = (path: string) => !path.includes('/node_modules/');

/** The programs and scripts among a command's words, with what they import. Its data files are not among them. */
export function scriptsIn(words: readonly string[], cwd: string): string[] {
  const pieces = words.flatMap((word) => [word, ...word.split(/['"]/), ...word.split(/[\s'"`;&|<>()=!]+/)]);
  const variables: NodeJS.ProcessEnv = { ...process.env, PWD: cwd };
  const expand = (piece: string) => piece.replace(/\$\{?(\w+)\}?/g, (_, name: string) => variables[name] ?? '');
  const paths = pieces.map((piece) => resolve(cwd, expand(piece.replace(/^~\//, '$HOME/'))));
  const isExecutable = (path: string) => ((attempt(() => entryAt(realPath(path)))?.mode ?? 0) & 0o40100) === 0o100;
  return withImports(paths.filter((path) => SCRIPT.test(path) || isExecutable(path)));
}

/** These files, and what they import by a path, under each name that a loader would try. Most of those do not exist. */
export function withImports(files: readonly string[]): string[] {
  const found = new Set(files.filter(isOwn));
  for (const file of found) {
    const real = (MODULE.test(file) && attempt(() => realPath(file))) || undefined;
    if (!real) continue;
    found.add(real);
    for (const [, specifier = ''] of (smallFile(real) ?? '').matchAll(IMPORT)) {
      const named = resolve(dirname(file), specifier);
      if (!isOwn(named)) continue;
      found.add(named);
      if (entryAt(named)?.isFile()) continue;
      const stems = [named, named.replace(MODULE, ''), join(named, 'index')];
      for (const stem of stems) for (const extension of EXTENSIONS) found.add(`${stem}.${extension}`);
    }
  }
  return [...found];
}
