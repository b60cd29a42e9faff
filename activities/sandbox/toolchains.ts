import { basename, delimiter, dirname, isAbsolute, join } from 'node:path';
import { existingPaths } from '../support/paths';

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

const IN_HOME = `
  .cargo/bin .bun .deno .fnm .rvm .gem .ghcup .opam .dotnet .jdks .conda/envs .linuxbrew .npm-global .local/bin
  .local/lib .local/pipx .local/share/fnm .local/share/pipx .local/share/pnpm .local/share/uv/python
  .local/share/uv/tools go/bin go/pkg sdk miniconda3 miniforge3 anaconda3 micromamba
`
  .trim()
  .split(/\s+/);

const BESIDE_BIN = ['lib', 'lib64', 'libexec', 'include', 'share', 'pyvenv.cfg'];

export interface Toolchains {
  /** Real paths that stay readable even where the folder around them is hidden. */
  paths: string[];
  /** What leads programs to them. */
  env: NodeJS.ProcessEnv;
}

export function findToolchains(home: string, env: NodeJS.ProcessEnv): Toolchains {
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
      ...IN_HOME.map((name) => join(home, name)),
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
