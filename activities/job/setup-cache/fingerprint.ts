import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { realpath, stat } from 'node:fs/promises';
import { homedir, hostname } from 'node:os';
import { join } from 'node:path';
import picomatch from 'picomatch';
import which from 'which';
import { processOf } from '../../sandbox/processes';
import { attempt, entryAt, smallFile } from '../../support/paths';

/** Raised when an entry starts to hold more, so that the entries of earlier releases are not taken for whole ones. */
const FORMAT = 3;
/** What is installed may be built for, or linked to, the one of these that the pod has. */
const TOOLCHAINS = ['node', 'npm', 'pnpm', 'yarn', 'bun', 'python3', 'uv', 'ruby', 'go', 'cargo', 'java', 'cc'];

export interface FingerprintParts {
  repo: string;
  command: string;
  /** Where the command starts, from the repository's root. */
  subdir?: string;
  /** The id of the commit that the setup runs on. */
  commit: string;
  /** The root of a checkout of that commit. */
  workTree: string;
  /** Each path of that commit, with its object's id. */
  blobs: ReadonlyMap<string, string>;
  sandboxed: boolean;
  /** JSON for all else that sets two setups apart, such as an agent that gives its own the network and secrets. */
  extra?: unknown;
}

/** Commands whose result a few files decide. A file's name matches at any depth. */
interface Installer {
  commands: string[];
  files: string[];
  /** If a file of one of these names has such text, the install may also read the sources. */
  unless?: [name: string, text: RegExp][];
}

const ANY_TEXT = /^/;
const NODE_COMMANDS = ['npm ci', 'npm install', 'npm i', 'pnpm install', 'yarn', 'yarn install', 'bun install'];
const NODE_FILES = [
  '{package,package-lock,npm-shrinkwrap}.json',
  '{pnpm-*.yaml,bun.lockb,bunfig.toml,.npmrc,.nvmrc,.yarnrc*,.pnpmfile.*,*.tgz}',
  '.yarn/**',
  // Prisma's own install script generates code from these.
  '{*.prisma,prisma.config.*}',
];
/** Some installers copy a local package, where others link to it. */
const HAS_LOCAL_PACKAGES: [string, RegExp][] = [
  ['package.json', /"(file|link|portal|exec):|"dependenciesMeta"/],
  ['package.json', /"(\w*dependencies|overrides|resolutions)"\s*:\s*\{[^}]*"\.{0,2}\//i],
  ['package.{json5,yaml}', ANY_TEXT],
  ['{.npmrc,pnpm-workspace.yaml}', /inject-?workspace/i],
];
const OWN_INSTALL_SCRIPT =
  /"((pre|post)?(install|prepare)|prepublish|prepack|dependencies|pnpm:\w+)"\s*:\s*"(?!(husky( install)?|patch-package)")/;

const INSTALLERS: Installer[] = [
  {
    commands: NODE_COMMANDS,
    files: NODE_FILES,
    unless: [...HAS_LOCAL_PACKAGES, ['package.json', OWN_INSTALL_SCRIPT], ['binding.gyp', ANY_TEXT]],
  },
  { commands: NODE_COMMANDS.map((it) => `${it} --ignore-scripts`), files: NODE_FILES, unless: HAS_LOCAL_PACKAGES },
  { commands: ['python -m venv .venv', 'python3 -m venv .venv'], files: [] },
  { commands: ['. .venv/bin/activate', 'source .venv/bin/activate'], files: ['.venv/**'] },
  {
    commands: ['pip install -r requirements.txt', '.venv/bin/pip install -r requirements.txt'],
    files: ['{requirements.txt,pip.conf}', '.venv/**'],
    // An option may take in another list, and a path names a local package.
    unless: [['requirements.txt', /^\s*(-(?!-hash)|\.)|^[^#\n]*(\/|file:|\.(whl|zip|gz)\b)|\0/m]],
  },
  {
    // These install the project itself as a link to its sources, unless it has a build step.
    commands: ['uv sync', 'poetry install'],
    files: ['{pyproject,uv,poetry}.toml', '{README*,LICEN[CS]E*,__init__.py}'],
    unless: [
      ['setup.{py,cfg}', ANY_TEXT],
      ['pyproject.toml', /^\s*(dynamic|build|script|ext-modules)\s*=|\.hooks\b|force-include/m],
      ['pyproject.toml', /\bpath\s*=|file:|find-links|editable\s*=\s*false/],
      ['pyproject.toml', /^\s*build-backend\s*=\s*["'](?!hatchling|poetry\.core|flit_core|uv_build)/m],
    ],
  },
  { commands: ['go mod download'], files: ['go.{mod,sum,work,work.sum}'] },
  { commands: ['cargo fetch'], files: ['{Cargo.toml,rust-toolchain*}', '.cargo/**'] },
  { commands: ['bundle install'], files: ['{Gemfile,gems.rb,gems.locked,*.gemspec,*.gem}', '.bundle/**'] },
];
const READ_BY_ANY_INSTALLER = '{*.lock,*.patch,*.diff,.*-version,.tool-versions,*mise.toml,.gitignore,.gitattributes}';
/** An install fails without these, whatever they hold. */
const ONLY_NEEDED = /(^|\/)(README[^/]*|LICEN[CS]E[^/]*|__init__\.py)$/;
/** These make no command read another file. */
const PLAIN_FLAGS = / --(frozen-lockfile|immutable|frozen|locked|no-audit|no-fund|prefer-offline|silent|quiet)(?= |$)/g;

/** Two setups with one fingerprint leave the same files. Call it before the setup, while the work tree is clean. */
export async function setupFingerprint(parts: FingerprintParts): Promise<string> {
  const { repo, subdir = '', command, extra, commit, blobs, sandboxed } = parts;
  const inputs = filesReadBy(parts)?.map((path) => [path, ONLY_NEEDED.test(path) || blobs.get(path)]) ?? commit;
  const platform = [process.platform, process.arch, await Promise.all(TOOLCHAINS.map(identify))];
  return createHash('sha256')
    .update(JSON.stringify([FORMAT, repo, subdir, command, extra, platform, sandboxed || thisMachine(), inputs]))
    .digest('hex');
}

/** The files that decide what a setup leaves, or undefined if any file may. */
function filesReadBy({ command, blobs, workTree }: FingerprintParts): string[] | undefined {
  const paths = [...blobs.keys()].sort();
  const called = (...names: string[]) => {
    const matches = picomatch(
      names.map((name) => `**/${name}`),
      { dot: true },
    );
    return paths.filter((path) => matches(path));
  };
  // A file that cannot be read may hold anything.
  const holds = (path: string, pattern: RegExp) => {
    const text = smallFile(join(workTree, path));
    return text === undefined || pattern.test(text);
  };
  const names = [READ_BY_ANY_INSTALLER];
  for (const step of command.split('&&')) {
    const installer = INSTALLERS.find(({ commands }) => commands.includes(step.trim().replace(PLAIN_FLAGS, '')));
    if (!installer || installer.unless?.some(([name, text]) => called(name).some((path) => holds(path, text)))) return;
    names.push(...installer.files);
  }
  const files = called(...names);
  // A submodule's files are not listed, and a link's id stays the same when the file behind it changes.
  return blobs.has('.gitmodules') || files.some((path) => !entryAt(join(workTree, path))?.isFile()) ? undefined : files;
}

/**
 * Without the sandbox a setup may also write where the cache does not look, such as the machine's own /tmp or the
 * user's home. Its entry therefore serves only that machine or container, and on Linux only until that restarts.
 */
function thisMachine(): unknown {
  const boot = attempt(() => readFileSync('/proc/sys/kernel/random/boot_id', 'utf8'));
  return [hostname(), homedir(), boot, processOf(1)?.startedAt];
}

async function identify(program: string): Promise<unknown> {
  const path = await which(program, { nothrow: true });
  if (path === null) return null;
  const { size, mtimeMs } = await stat(path);
  return [await realpath(path), size, mtimeMs];
}
