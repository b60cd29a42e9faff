import { posix } from 'node:path';
import picomatch from 'picomatch';
import type { LookInput } from '../../../workflows/contract/job';
import { isAtOrBelow } from '../../../workflows/contract/names';
import { attempt } from '../../support/paths';
import { pathsNamedIn } from '../../tools/builtin/shell/paths';

const TESTS = [
  '**/{test,tests,spec,e2e,testdata,__tests__,__mocks__,__snapshots__,*.Tests}/**',
  '**/{test.*,tests.*,test[_-]*,*[._-]{test,tests,spec}.*,*{Test,Tests}.*,*.snap,*.bats}',
];
const RUNNER_SETTINGS = [
  '.cyberine.yml',
  '{,scripts/,ci/}{check,verify}.{sh,js,mjs,py}',
  '**/{package.json,tsconfig*.json,.*rc,.*rc.*,.eslintignore,{jest,vitest,vite,playwright,eslint}.{config,setup}.*}',
  '**/{conftest.py,sitecustomize.py,pyproject.toml,setup.cfg,{,.}{pytest,tox,mypy,ruff}.{ini,toml}}',
  '**/{{M,m,GNUm}akefile,*.mk,CMakeLists.txt,*.cmake,Cargo.toml,pom.xml,build.gradle*,Rakefile,.rspec,phpunit.xml*}',
  // An old manifest does not install with a new lock file.
  '**/{package-lock.json,pnpm-lock.yaml,*.lock}',
];
/** A folder or a glob in a command may as well be the sources, as in `eslint src`. It counts if it has such a word. */
const TEST_WORD = /(^|[/._-])(t|tests?|specs?|checks?|cases|fixtures|golden|expected|verify)($|[/._-])/i;
/** These only examine the work, so what they are given counts only with such a word too. */
const EXAMINERS = ['test', '[', '[[', 'grep', 'cat'];
/** Stands for the top of the checkout. */
const TOP = '/checkout';

/** Without the `s` flag, a line break in a name would hide the file. */
const matcher = (globs: string[]) => picomatch(globs, { dot: true, flags: 's' });

/** Gives the test for whether a change is one to a check file. A new test is none, since it can only ask for more. */
export function checkFileTest({ command, files }: NonNullable<LookInput['check']>, subdir = '') {
  const start = posix.join(TOP, subdir);
  const named = (except?: string[]) =>
    (attempt(() => pathsNamedIn(command, start, except)) ?? []).filter((path) => path.startsWith(`${TOP}/`));
  const inRepo = (paths: string[]) => paths.map((path) => posix.relative(TOP, path));
  const namedFiles = new Set(inRepo(named(EXAMINERS)));
  const suites = inRepo(named().filter((path) => TEST_WORD.test(posix.relative(start, path))));
  const [isUsualTest, isSetting, fitsSuite] = [matcher(TESTS), matcher(RUNNER_SETTINGS), matcher(suites)];
  const isInSuite = (path: string) => fitsSuite(path) || suites.some((suite) => isAtOrBelow(path, suite));
  // A plain folder in the user's list stands for all that it holds.
  const given = files?.filter(Boolean).flatMap((glob) => [glob, posix.join(glob, '**')]);
  const isListed = matcher(given ?? [...TESTS, ...RUNNER_SETTINGS]);

  return (path: string, isNew: boolean): boolean => {
    const isTest = !isSetting(path) && (isUsualTest(path) || (isInSuite(path) && !namedFiles.has(path)));
    return !(isNew && isTest) && (isListed(path) || namedFiles.has(path) || isInSuite(path));
  };
}
