import { dirname, join, resolve } from 'node:path';
import { expandVariables, type McpServerConfig } from '../activities/mcp/config';
import { hookCommands } from '../activities/policy/hooks';
import { scriptsIn, withImports } from '../activities/sandbox/guard/obeyed';
import { attempt } from '../activities/support/paths';
import { CONFIG_NAMES } from './config/load';

/** The files that this worker loads or runs by itself, and those that a worker started in `root` would. */
export function workerFiles(root: string, settingsFiles: readonly string[], servers: readonly McpServerConfig[]) {
  const cwd = process.cwd();
  const own = settingsFiles.map((path) => resolve(path));
  const configs = [cwd, root].flatMap((folder) => CONFIG_NAMES.map((name) => join(folder, name)));
  const expand = (text: string) => attempt(() => expandVariables(text, root, '')) ?? text;
  const ofServers = servers.flatMap((server) => {
    if ('error' in server || !server.command) return [];
    const locate = (path: string) => resolve(server.baseDir ?? '.', expand(path));
    const scripts = scriptsIn([server.command, ...(server.args ?? [])].map(expand), locate(server.cwd ?? '.'));
    return server.envFile ? [...scripts, locate(server.envFile)] : scripts;
  });
  return [
    ...withImports([...own, ...configs]),
    ...[cwd, root, ...own.map(dirname)].map((folder) => join(folder, '.env')),
    ...scriptsIn([...hookCommands], cwd),
    ...ofServers,
  ];
}
