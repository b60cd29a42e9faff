// An ESLint rule. import-x/no-cycle overlooks imports of types, and parses every file a second time.
import { existsSync, readFileSync } from 'node:fs';
import { dirname, join, relative } from 'node:path';
import ts from 'typescript';

/** The project's files that `text` imports, each with the place of its import. */
function importsIn(file, text) {
  return ts.preProcessFile(text).importedFiles.flatMap(({ fileName, pos }) => {
    if (!fileName.startsWith('.')) return [];
    const stem = join(dirname(file), fileName.replace(/\.js$/, ''));
    const target = [`${stem}.ts`, join(stem, 'index.ts')].find(existsSync);
    return target ? [{ target, pos }] : [];
  });
}

const known = new Map();

/** A chain of imports that leads from one file to the other, if there is one. */
function chain(from, to, seen) {
  if (from === to) return [to];
  if (seen.has(from)) return undefined;
  seen.add(from);
  if (!known.has(from)) known.set(from, importsIn(from, readFileSync(from, 'utf8')));
  for (const { target } of known.get(from)) {
    const rest = chain(target, to, seen);
    if (rest) return [from, ...rest];
  }
}

export const noImportCircles = {
  create: (context) => ({
    Program() {
      const { filename, sourceCode, cwd } = context;
      const seen = new Set();
      for (const { target, pos } of importsIn(filename, sourceCode.text)) {
        const files = chain(target, filename, seen)?.map((file) => relative(cwd, file));
        if (!files) continue;
        context.report({ loc: sourceCode.getLocFromIndex(pos), message: `A circle of imports: ${files.join(' > ')}.` });
      }
    },
  }),
};
