// Turns a local copy of SWE-bench's instances into a batch file. README.md has the whole procedure.
import { execFileSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readFileSync, realpathSync, renameSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import { dirname, join, resolve } from 'node:path';
import { Command } from 'commander';

const program = new Command('to-batch.mjs')
  .argument('<instances>', 'a JSON array, or JSON Lines')
  .option('--repos <folder>', 'use the clones at FOLDER/OWNER/NAME, not GitHub')
  .parse();
const [path] = program.args;
const { repos } = program.opts();

const FIELDS = ['instance_id', 'repo', 'base_commit', 'problem_statement'];
/** How far back the model can read. Each base commit has a copy, and a large project's whole history is 300 MB. */
const DEPTH = 200;

const home = resolve(process.env.CYBERINE_HOME?.trim() || join(homedir(), '.cyberine'));
const git = (...args) => execFileSync('git', args, { encoding: 'utf8', stdio: 'pipe' }).trim();

/** The instances hold the reference patches and a clone holds the fixes, so no command of the model may read either. */
function checkHidden(path) {
  const real = realpathSync(path);
  const hides = (folder) => existsSync(folder) && `${real}/`.startsWith(`${realpathSync(folder)}/`);
  if ([home, '/tmp'].some(hides)) return;
  throw new Error(`the model could read the answers in ${real}. Move it into ${home}, which the sandbox hides.`);
}

function originOf(repo) {
  if (!repos) return `https://github.com/${repo}.git`;
  const clone = resolve(repos, repo);
  checkHidden(clone);
  checkHidden(resolve(clone, git('-C', clone, 'rev-parse', '--git-common-dir')));
  return clone;
}

/**
 * A repository that ends at the base commit. The runs on one repo share all its objects on a worker, so instances
 * with different base commits must not name the same one.
 */
function cutOffSource({ repo, base_commit: commit }) {
  const origin = originOf(repo);
  const source = join(home, 'swe-bench-sources', repo, `${commit}.git`);
  if (existsSync(source)) return source;
  console.error(`Fetching ${repo} at ${commit}`);
  mkdirSync(dirname(source), { recursive: true, mode: 0o700 });
  const draft = mkdtempSync(`${source}.draft-`);
  try {
    git('init', '--bare', '--template=', '--initial-branch=main', draft);
    git('-C', draft, 'fetch', '--quiet', '--no-tags', `--depth=${DEPTH}`, origin, `${commit}:refs/heads/main`);
    renameSync(draft, source);
  } finally {
    rmSync(draft, { recursive: true, force: true });
  }
  return source;
}

/** Only the text reaches the model: no hints, no reference patch and no tests. */
const taskOf = (instance) => ({
  task: `Resolve this issue in the repository. Change its source, and leave no scratch files behind.\n\n${instance.problem_statement}`,
  workspace: { repo: cutOffSource(instance), ref: instance.base_commit },
  labels: { instance: instance.instance_id },
});

function parse(json, where) {
  try {
    return JSON.parse(json);
  } catch (error) {
    throw new Error(`${where}: ${error.message}`, { cause: error });
  }
}

/** Each with its place in the file. */
function readInstances() {
  const text = new TextDecoder('utf-8', { fatal: true }).decode(readFileSync(path));
  if (text.trimStart().startsWith('[')) return parse(text, 'JSON').map((item, index) => [`item ${index + 1}`, item]);
  const lines = text.split('\n').map((line, index) => [`line ${index + 1}`, line]);
  return lines.filter(([, line]) => line.trim()).map(([where, line]) => [where, parse(line, where)]);
}

try {
  checkHidden(path);
  const instances = new Map();
  for (const [where, instance] of readInstances()) {
    const missing = FIELDS.find((field) => typeof instance?.[field] !== 'string' || !instance[field].trim());
    if (missing) throw new Error(`${where}: it has no "${missing}".`);
    if (!/^\w[\w.-]*\/(?!\.\.?$)[\w.-]+$/.test(instance.repo)) throw new Error(`${where}: "repo" is not OWNER/NAME.`);
    if (!/^[\da-f]{40}$/.test(instance.base_commit))
      throw new Error(`${where}: "base_commit" is not a whole commit id.`);
    if (instances.has(instance.instance_id))
      throw new Error(`${where}: an earlier instance has the same "instance_id".`);
    instances.set(instance.instance_id, instance);
  }
  if (instances.size === 0) throw new Error('there are no instances.');
  for (const task of [...instances.values()].map(taskOf)) console.log(JSON.stringify(task));
} catch (error) {
  program.error(`${path}, ${error.message}`, { exitCode: 2 });
}
