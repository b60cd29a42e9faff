import { posix } from 'node:path';
import type * as Unbash from 'unbash';
import { unbash } from './words';

/** What stands around a path inside one word, as in `--config=x.js`, `x.py::test` or the script of `sh -c`. */
const AROUND_A_PATH = /[\s'"=:;&|<>(),]+/;
const WORKING_FOLDER = /^\$(PWD|\{PWD\}|\(pwd\))/;

/**
 * The absolute paths and globs that a script's words would be, if it starts in `start`. Most of them name no file. The
 * words given to the programs in `except` are left out.
 */
export function pathsNamedIn(script: string, start: string, except: string[] = []): string[] {
  const { parse, forEachChild } = unbash();
  const paths = new Set<string>();
  let folder = start;
  const resolve = (word: string) => posix.resolve(folder, word.replace(WORKING_FOLDER, '.'));
  const visit = (node: Unbash.SyntaxNode, outerProgram = ''): void => {
    const outer = folder;
    const program = node.type === 'Command' ? node.name?.value : node.type === 'TestCommand' ? '[[' : outerProgram;
    if (node.type === 'Word' && !except.includes(outerProgram))
      for (const word of [node.value, ...node.value.split(AROUND_A_PATH)]) paths.add(resolve(word));
    // A file of the module's name is what `python -m` runs, even in the place of an installed one.
    const module = node.type === 'Command' && /python.*?\s-m ([\w.]+)/.exec(script.slice(node.pos, node.end))?.[1];
    if (module) paths.add(resolve(`${module.replaceAll('.', '/')}.py`));
    if (node.type === 'Command' && program === 'cd') {
      const target = node.args.at(-1);
      folder = target?.type === 'Word' && target.value !== '-' ? resolve(target.value) : start;
    } else forEachChild(node, (child) => visit(child, program));
    if (node.type === 'Subshell' || node.type === 'CommandExpansion') folder = outer;
  };
  visit(parse(script));
  return [...paths];
}
