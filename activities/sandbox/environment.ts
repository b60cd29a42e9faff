import { readFileSync } from 'node:fs';
import { userInfo } from 'node:os';
import { basename, delimiter, dirname, isAbsolute, join } from 'node:path';
import which from 'which';
import { attempt, existingPaths, realPath } from '../support/paths';
import { knownSecrets } from '../support/secrets';

/** Narrower than the names whose values are redacted, since a build fails without a variable such as PWD or SESSION_DIR. */
const WITHHELD_NAME =
  /SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|API_?KEY|TOKEN(?!IZER)|(^|_)(KEYS?|PASS|PAT|AUTH|AUTHORIZATION|COOKIE|DSN|JWT|WEBHOOK)(_|$)|_PWD$/i;
export const WORKER_SETTING = /^(TEMPORAL_|CYBERINE_|OTEL_.*HEADERS$|GIT_CONFIG_(COUNT|VALUE_|PARAMETERS))/;
const URL_WITH_PASSWORD = /:\/\/[^\s/:@]*:[^\s/@]+@/;

/** The worker's environment, less its own settings and whatever looks like a secret or holds a known one. */
export function withoutSecrets(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  const holdsSecret = (value: string) =>
    URL_WITH_PASSWORD.test(value) || [...knownSecrets].some((secret) => value.includes(secret));
  return Object.fromEntries(
    Object.entries(env).filter(
      ([name, value = '']) => !WITHHELD_NAME.test(name) && !WORKER_SETTING.test(name) && !holdsSecret(value),
    ),
  );
}

const MAX_NAMED = 6;
/** As a shell says it, or `env` for the first line of a script. */
const NOT_FOUND = /[\w.+-]+(?=: (command )?not found)|(?<=env: .?)\b[\w.+-]+(?=.?: No such file)/g;

/** Names the withheld variables whose first word is in a failure's output, and the programs on `PATH` that it missed. */
export function explainWithheld(output: string, withheld: readonly string[], all: boolean, PATH?: string) {
  const words = new Set(output.toUpperCase().split(/[^A-Z\d]+/));
  const likely = withheld.filter((name) => words.has(/[A-Z\d]+/.exec(name.toUpperCase())?.[0] ?? name));
  const names = likely.length > 0 || !all ? likely : withheld;
  const more = names.length > MAX_NAMED ? ` and ${names.length - MAX_NAMED} more` : '';
  const missed = new Set(PATH ? output.match(NOT_FOUND) : []);
  const hints = [...missed]
    .slice(0, MAX_NAMED)
    .flatMap((name) => which.sync(name, { nothrow: true, path: PATH }) ?? [])
    .map(
      (path) => `The worker has ${realPath(path)}. If the sandbox hides it, install it in a folder of its own on PATH.`,
    );
  if (names.length > 0) {
    const list = `${names.slice(0, MAX_NAMED).join(', ')}${more}`;
    hints.push(`Commands do not get the worker's ${list}. The config's sandboxEnv passes a variable on.`);
  }
  return hints.join(' ') || undefined;
}

/** The system's users, with `home` as that of the worker's. Java and others look there, and pass over HOME. */
export function passwdWith(home: string): string {
  const [uid, gid] = [process.getuid?.(), process.getgid?.()];
  const user = attempt(() => userInfo());
  const lines = attempt(() => readFileSync('/etc/passwd', 'utf8').split('\n')) ?? [];
  const own = [user?.username ?? 'cyberine', 'x', uid, gid, '', home, user?.shell ?? '/bin/sh'].join(':');
  return [own, ...lines.filter((line) => line.split(':')[2] !== String(uid))].join('\n');
}

const WRITABLE_PLACE =
  /^(XDG_\w+_(HOME|DIR)|TMP|TEMP|CARGO_HOME|GRADLE_USER_HOME|GO(MOD)?CACHE|GOPATH|\w+_CACHE_(DIR|FOLDER)|npm_config_(cache|userconfig))$/i;

/** Drops the names of caches that are read-only in the sandbox, so that programs fall back on the private home. */
export function withoutHostCaches(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
  return Object.fromEntries(Object.entries(env).filter(([name]) => !WRITABLE_PLACE.test(name)));
}

const EDITORS = 'EDITOR VISUAL GIT_EDITOR GIT_SEQUENCE_EDITOR GH_EDITOR HGEDITOR JJ_EDITOR SVN_EDITOR KUBE_EDITOR';

/** Nobody is there to type. These variables outrank each program's own settings. */
export const UNATTENDED: NodeJS.ProcessEnv = {
  ...Object.fromEntries(EDITORS.split(' ').map((name) => [name, 'true'])),
  GIT_TERMINAL_PROMPT: '0',
  // Where a command names it outright, Vim is the one editor that waits without a terminal.
  VIMINIT: 'autocmd VimEnter * cquit',
};

/** Version managers look under HOME, which is another folder in the sandbox, unless a variable tells them better. */
const MANAGERS = {
  NVM_DIR: '.nvm',
  VOLTA_HOME: '.volta',
  RUSTUP_HOME: '.rustup',
  PYENV_ROOT: '.pyenv',
  RBENV_ROOT: '.rbenv',
  NODENV_ROOT: '.nodenv',
  GOENV_ROOT: '.goenv',
  SDKMAN_DIR: '.sdkman',
  ASDF_DATA_DIR: '.asdf',
  MISE_DATA_DIR: '.local/share/mise',
  JAVA_HOME: undefined,
  GOROOT: undefined,
  VIRTUAL_ENV: undefined,
  CONDA_PREFIX: undefined,
};

const TOOLCHAINS_IN_HOME = `
  .cargo/bin .bun .deno .fnm .rvm .gem .ghcup .opam .dotnet .jdks .conda/envs .linuxbrew .npm-global .local/bin
  .local/lib .local/pipx .local/share/fnm .local/share/pipx .local/share/pnpm .local/share/uv/python
  .local/share/uv/tools go/bin go/pkg sdk miniconda3 miniforge3 anaconda3 micromamba
`
  .trim()
  .split(/\s+/);

const BESIDE_BIN = ['lib', 'lib64', 'libexec', 'include', 'share', 'pyvenv.cfg'];

/** `paths` are real, and stay readable even where the folder around them is hidden. `env` leads programs to them. */
export function findToolchains(home: string, env: NodeJS.ProcessEnv): { paths: string[]; env: NodeJS.ProcessEnv } {
  const managers = Object.entries(MANAGERS).flatMap(([name, folder]) => {
    const place = env[name] ?? (folder && join(home, folder));
    return existingPaths(place ? [place] : []).map((path) => [name, path] as const);
  });
  // Real paths, because a symlink on the way may lie in a hidden folder.
  const bins = existingPaths((env.PATH ?? '/usr/bin:/bin').split(delimiter).filter((path) => isAbsolute(path)));
  // Not the whole folder around a `bin`: that is where many programs keep their tokens.
  const support = bins
    .filter((bin) => basename(bin) === 'bin' && dirname(bin) !== join(home, '.local'))
    .flatMap((bin) => BESIDE_BIN.map((name) => join(dirname(bin), name)));
  const userPackages = existingPaths([join(home, '.local/lib')]).length > 0;
  return {
    paths: existingPaths([
      ...managers.map(([, path]) => path),
      ...TOOLCHAINS_IN_HOME.map((name) => join(home, name)),
      ...bins,
      ...support,
    ]),
    env: {
      ...(userPackages && { PYTHONUSERBASE: env.PYTHONUSERBASE ?? join(home, '.local') }),
      ...Object.fromEntries(managers),
      PATH: bins.join(delimiter),
    },
  };
}
