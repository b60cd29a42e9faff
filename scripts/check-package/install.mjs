import { execFile } from 'node:child_process';
import {
  chmodSync,
  cpSync,
  existsSync,
  mkdirSync,
  readFileSync,
  renameSync,
  symlinkSync,
  writeFileSync,
} from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { promisify } from 'node:util';

export const CHECKOUT = join(import.meta.dirname, '../..');

export const manifest = JSON.parse(readFileSync(join(CHECKOUT, 'package.json'), 'utf8'));

async function exec([command, ...args], options) {
  const limits = { timeout: 900_000, maxBuffer: 2 ** 26 };
  return (await promisify(execFile)(command, args, { ...limits, ...options })).stdout;
}

async function pack(root, ...flags) {
  await exec(['npm', 'pack', '--pack-destination', root, ...flags], { cwd: CHECKOUT });
  return join(root, `${manifest.name}-${manifest.version}.tgz`);
}

/** Each gives what a user would pass to `npm install`. */
export const sources = {
  tarball: pack,

  /** A repository of the work tree as it stands, so that changes are checked before they are committed. */
  async git(root) {
    const repo = join(root, 'repo');
    const listed = await exec(['git', 'ls-files', '-z', '--cached', '--others', '--exclude-standard'], {
      cwd: CHECKOUT,
    });
    for (const file of listed.split('\0')) {
      if (file && existsSync(join(CHECKOUT, file))) cpSync(join(CHECKOUT, file), join(repo, file));
    }
    const git = ['git', '-c', 'user.name=Check', '-c', 'user.email=check@example.com'];
    const env = { PATH: process.env.PATH, GIT_CONFIG_NOSYSTEM: '1' };
    for (const args of [['init'], ['add', '--all'], ['commit', '-m', 'Snapshot']]) {
      await exec([...git, ...args], { cwd: repo, env });
    }
    return `git+${pathToFileURL(repo)}`;
  },
};

/** What a user would install beside the package. */
const TOOLS = ['typescript', '@types/node', 'jest', '@temporalio/client', '@temporalio/worker', 'zod'];

/** A new project that has the files of `consumer/`. */
function newProject(root, env) {
  const dir = join(root, 'project');
  cpSync(join(import.meta.dirname, 'consumer'), dir, { recursive: true });
  writeFileSync(join(dir, 'package.json'), JSON.stringify({ name: 'consumer', private: true }));
  return { dir, run: (command, more, signal) => exec(command, { cwd: dir, env: { ...env, ...more }, signal }) };
}

/** A new project into which npm has installed the package and the tools. */
export async function install(spec, root, env) {
  const project = newProject(root, env);
  const ranges = { ...manifest.dependencies, ...manifest.devDependencies };
  const specs = [spec, ...TOOLS.map((name) => `${name}@${ranges[name]}`)];
  await project.run(['npm', 'install', '--no-audit', '--no-fund', '--prefer-offline', ...specs]);
  return project;
}

/**
 * A new project that has the packed files of the last build, with no install. Only the tools and the declared
 * dependencies are linked from the checkout, so an import of any other package fails as it would for a user.
 */
export async function unpack(root, env) {
  const project = newProject(root, env);
  const inModules = (path) => {
    const target = join(project.dir, 'node_modules', path);
    mkdirSync(dirname(target), { recursive: true });
    return target;
  };
  const tarball = await pack(root, '--ignore-scripts');
  await exec(['tar', '-xzf', tarball], { cwd: root });
  renameSync(join(root, 'package'), inModules(manifest.name));
  for (const name of new Set([...Object.keys(manifest.dependencies), ...TOOLS, '@jest/globals'])) {
    symlinkSync(join(CHECKOUT, 'node_modules', name), inModules(name));
  }
  symlinkSync(join(CHECKOUT, 'node_modules/.bin/jest'), inModules('.bin/jest'));
  const command = inModules(join(manifest.name, manifest.bin.cyberine));
  chmodSync(command, 0o755);
  symlinkSync(command, inModules('.bin/cyberine'));
  return project;
}
