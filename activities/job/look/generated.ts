// Knows installed packages, caches and build output by a few general signs.
import { posix } from 'node:path';

/** A tool leaves one of these at the top of a folder that it fills, whatever the folder's name. */
const MARKER = /^(pyvenv\.cfg|CACHEDIR\.TAG|CMakeCache\.txt|\.ninja_log|project\.assets\.json)$/;
const TOOLS_FOLDER =
  /^((node|lua)_modules|bower_components|__pycache__|site-packages|conda-meta|CMakeFiles|.+\.(egg|dist)-info|elm-stuff|dist-newstyle|_opam)$/;
const TOOLS_DOT_FOLDER =
  /^\.([\w-]*cache|venv|[tn]ox|eggs|gradle|m2|npm|pnpm-store|n[eu]xt|svelte-kit|turbo|terraform|dart_tool|stack-work|nyc_output)$/;
/** Sources have such names too, so they count only at a project's top, and only with many files or a compiled one. */
const USUAL_FOLDER = /^(vendor|target|dist|[._]?build|out|obj|deps|coverage|htmlcov|Pods)$/;
const DOUBTFUL_FOLDER = /^(vendor|target|dist)$/;
const MANY_FILES = 10;
const MANIFESTS = ['package.json', 'pyproject.toml', 'go.mod', 'Cargo.toml', 'pom.xml', 'composer.json', 'Gemfile'];
const COMPILED = /\.(pyc|class|o|a|so|dylib|dll|exe|rlib|beam)$/;

const foldersAbove = (path: string) => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));

/**
 * `made` has, for each of the `added` paths that a tool has made, the outermost new folder of such files, with a slash at
 * its end, or else the path itself. `doubtful` are folders whose name is the only sign. `old` has the files and folders
 * from before, and `compiled` the files of machine code.
 */
export function findGenerated(added: string[], old: Set<string>, compiled: Set<string>) {
  const filesIn = new Map<string, number>();
  for (const folder of added.flatMap(foldersAbove)) filesIn.set(folder, (filesIn.get(folder) ?? 0) + 1);
  const isMarker = (path: string) => MARKER.test(posix.basename(path));
  const isCompiled = (path: string) => compiled.has(path) || COMPILED.test(path);
  const marked = new Set(added.filter(isMarker).map((path) => posix.dirname(path)));
  const withCompiled = new Set(added.filter(isCompiled).flatMap(foldersAbove));
  const all = new Set([...old, ...added]);

  const [folders, doubtful] = [new Set<string>(), [] as string[]];
  for (const [folder, count] of filesIn) {
    const { dir, base: name } = posix.parse(folder);
    if (old.has(folder) || foldersAbove(folder).some((each) => folders.has(each))) continue;
    const isAtTop = dir === '' || MANIFESTS.some((manifest) => all.has(`${dir}/${manifest}`));
    const isUsual = isAtTop && USUAL_FOLDER.test(name) && (count >= MANY_FILES || withCompiled.has(folder));
    if (isUsual || marked.has(folder) || TOOLS_FOLDER.test(name) || TOOLS_DOT_FOLDER.test(name)) folders.add(folder);
    else if (isAtTop && DOUBTFUL_FOLDER.test(name)) doubtful.push(`${folder}/`);
  }
  const made = new Map<string, string>();
  for (const path of added) {
    const folder = foldersAbove(path).find((each) => folders.has(each));
    if (folder || isMarker(path) || isCompiled(path)) made.set(path, folder ? `${folder}/` : path);
  }
  return { made, doubtful };
}
