import { homedir } from 'node:os';
import { basename, sep } from 'node:path';
import { addSetting } from '../support/secrets';
import type { McpServerConfig } from './config';

// A default may itself hold a variable.
const VARIABLE = /\$\{((?:[^{}]|\{[^{}]*\})*)\}/g;

export function usesWorkspace(config: McpServerConfig): boolean {
  return /\$\{workspace(Folder|FolderBasename|Root)[:}]/.test(JSON.stringify(config));
}

/** Expands the variables of Claude Code, Cursor and VS Code. Secrets among them are registered for `server`. */
export function expandVariables(text: string, workspaceFolder: string, server: string): string {
  const builtIn = new Map([
    ['workspaceFolder', workspaceFolder],
    ['workspaceRoot', workspaceFolder],
    ['workspaceFolderBasename', basename(workspaceFolder)],
    ['userHome', homedir()],
    ['pathSeparator', sep],
    ['/', sep],
  ]);
  return text.replace(VARIABLE, (whole, body: string) => {
    const [, name, fallback] = /^(?:env:)?([A-Za-z_]\w*|\/)(?::-(.*))?$/s.exec(body) ?? [];
    if (name === undefined) {
      if (!/^[A-Za-z]+:[A-Za-z_]/.test(body)) return whole;
      throw new Error(`${whole} can be filled in only by an editor. Use an environment variable: \${env:NAME}.`);
    }
    const known = builtIn.get(name);
    if (known !== undefined) return known;
    const value = process.env[name];
    if (!value && fallback !== undefined) return expandVariables(fallback, workspaceFolder, server);
    if (value === undefined) throw new Error(`The environment variable ${name} is not set.`);
    addSetting(name, value, server);
    return value;
  });
}
