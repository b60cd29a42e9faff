// Knows installed packages, caches and build output by a few general signs.
import { posix } from 'node:path';

/** A tool leaves one of these at the top of a folder that it fills, whatever the folder's name. */
const MARKER = /^(pyvenv\.cfg|CACHEDIR\.TAG|CMakeCache\.txt|\.ninja_log|project\.assets\.json)$/;
const TOOLS_FOLDER =
  /^(node_modules|bower_components|__pycache__|site-packages|conda-meta|CMakeFiles|.+\.(egg|dist)-info|\.[\w-]*cache|\.(venv|gradle|tox|next|terraform|dart_tool|nyc_output))$/;
/** Sources have such names too, so they count only at a project's top, and the second kind only with many files. */
const USUAL_FOLDER = /^(vendor|target|dist)$/;
const DOUBTFUL_FOLDER = /^(_?build|out|obj|deps|coverage|htmlcov|Pods)$/;
const MANY_FILES = 10;
const MANIFESTS = ['package.json', 'pyproject.toml', 'go.mod', 'Cargo.toml', 'pom.xml', 'composer.json', 'Gemfile'];
const COMPILED = /\.(pyc|class|o|a|so|dylib|dll|exe|rlib|beam)$/;

const foldersAbove = (path: string) => [...path.matchAll(/\//g)].map(({ index }) => path.slice(0, index));

/**
 * For each of the `added` paths that a tool has made, the outermost new folder of such files, with a slash at its end,
 * or else the path itself. `old` has the files and folders from before, and `compiled` the files of machine code.
 */
export function findGenerated(added: string[], old: Set<string>, compiled: Set<string>): Map<string, string> {
  const filesIn = new Map<string, number>();
  for (const folder of added.flatMap(foldersAbove)) filesIn.set(folder, (filesIn.get(folder) ?? 0) + 1);
  const isMarker = (path: string) => MARKER.test(posix.basename(path));
  const isCompiled = (path: string) => compiled.has(path) || COMPILED.test(path);
  const marked = new Set(added.filter(isMarker).map((path) => posix.dirname(path)));
  const withCompiled = new Set(added.filter(isCompiled).flatMap(foldersAbove));
  const all = new Set([...old, ...added]);

  const isGenerated = ([folder, count]: [string, number]) => {
    const { dir, base: name } = posix.parse(folder);
    if (old.has(folder)) return false;
    if (marked.has(folder) || TOOLS_FOLDER.test(name)) return true;
    const isUsual =
      USUAL_FOLDER.test(name) || (DOUBTFUL_FOLDER.test(name) && (count >= MANY_FILES || withCompiled.has(folder)));
    return isUsual && (dir === '' || MANIFESTS.some((manifest) => all.has(`${dir}/${manifest}`)));
  };
  const folders = new Set([...filesIn].filter(isGenerated).map(([folder]) => folder));
  return new Map(
    added.flatMap((path): [string, string][] => {
      const folder = foldersAbove(path).find((each) => folders.has(each));
      if (folder) return [[path, `${folder}/`]];
      return isMarker(path) || isCompiled(path) ? [[path, path]] : [];
    }),
  );
}
