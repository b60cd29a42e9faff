import { existsSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { parse as parseEnv } from 'dotenv';
import { disarmLeftovers, isSuspect } from '../../activities/sandbox/guard/disarm';
import { withImports } from '../../activities/sandbox/guard/obeyed';
import { readJsonFile, readTextFile } from '../../activities/support/text-file';
import { errorMessage } from '../../workflows/support/text';
import { DIST } from '../../activities/support/package-paths';
import type * as Config from './config';
import { cyberineHome } from './environment';

export const CONFIG_NAMES = ['ts', 'mts', 'js', 'mjs', 'cjs', 'json'].map(
  (extension) => `cyberine.config.${extension}`,
);

export interface LoadedConfig {
  /** Left out when there is no config file. */
  config?: ReturnType<typeof Config.checkedConfig>;
  /** What the model must not see: the config file, the `.env` files and the variables that they set. */
  hidden: { hiddenFiles: string[]; hiddenVariables: string[] };
}

/** Loads `.env` from `cwd` and from beside the config, then the config, whose relative paths start at its folder. */
export async function loadConfig(cwd: string, given?: string, warn = console.warn): Promise<LoadedConfig> {
  const going = await disarmLeftovers(cyberineHome(), warn);
  const isUsers = (file: string) => {
    const suspect = withImports([file]).find((each) => isSuspect(each, going));
    if (suspect)
      warn(`${file} is not loaded: ${suspect} has appeared or changed while a run's command can write there.`);
    return !suspect;
  };
  const named = given ? [resolve(cwd, given)] : CONFIG_NAMES.map((name) => join(cwd, name)).filter(existsSync);
  const path = named.find((file) => going.length === 0 || isUsers(file));
  if (given && !path) throw new Error(`The config ${given} cannot be trusted until that command has ended.`);
  if (path && !existsSync(path)) throw new Error(`There is no config file at ${path}.`);
  // A Python virtual environment is often a folder named .env.
  const envFiles = [...new Set([cwd, dirname(path ?? join(cwd, '-'))])]
    .map((folder) => join(folder, '.env'))
    .filter((file) => statSync(file, { throwIfNoEntry: false })?.isFile() && isUsers(file));
  const before = { ...process.env };
  for (const file of envFiles) {
    for (const [name, value] of Object.entries(parseEnv(await readTextFile(file)))) process.env[name] ??= value;
  }
  const hiddenVariables = Object.keys(process.env).filter((name) => !(name in before));
  const hidden = { hiddenFiles: path ? [path, ...envFiles] : envFiles, hiddenVariables };
  if (!path) return { hidden };

  const value = /\.json$/i.test(path) ? await readJsonFile(path) : await importModule(path);
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- a command with no config need not load the tools
  const { checkedConfig } = require('./config') as typeof Config;
  return { config: checkedConfig(value, path), hidden };
}

async function importModule(path: string): Promise<unknown> {
  const { createJiti } = await import('jiti');
  // The aliases let a config file work in a project that has not installed this package.
  const alias = {
    'cyberine-loop/client': join(DIST, 'client/index.js'),
    'cyberine-loop': join(DIST, 'workers/index.js'),
    zod: dirname(require.resolve('zod/package.json')),
  };
  try {
    return await createJiti(__filename, { alias, fsCache: false }).import(path, { default: true });
  } catch (error) {
    throw new Error(`Cannot load ${path}: ${errorMessage(error)}`, { cause: error });
  }
}
