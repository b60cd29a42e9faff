import { spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { McpManager } from '../../activities/mcp/manager';
import { spawnTethered } from '../../activities/support/programs';
import { folder } from '../support/files';
import { until } from '../support/wait';

export const FAULTY = require.resolve('../support/mcp-server.js');
export const MODERN = require.resolve('../support/mcp-modern-server.js');
export const EVERYTHING = require.resolve('@modelcontextprotocol/server-everything/dist/index.js');
export const FILESYSTEM = require.resolve('@modelcontextprotocol/server-filesystem/dist/index.js');

const cleanUps = [];
export const afterTest = (cleanUp) => cleanUps.push(cleanUp);
afterEach(async () => {
  for (const cleanUp of cleanUps.splice(0).reverse()) await cleanUp();
});

export const node = (...args) => ({ command: process.execPath, args });

/** An entry for our own server, with `events(kind)` to read its log. */
export function faulty(...args) {
  const log = join(folder(), 'log');
  const lines = () => (existsSync(log) ? readFileSync(log, 'utf8').split('\n').slice(0, -1) : []);
  const events = (kind) =>
    lines()
      .map((line) => JSON.parse(line))
      .filter(({ event }) => event === kind);
  return { ...node(FAULTY, '--log', log, ...args), events };
}

export function managerOf(servers, options = {}) {
  const manager = new McpManager({ servers }, options);
  afterTest(() => manager.close());
  return manager;
}

export async function connected(servers, options = {}) {
  const manager = managerOf(servers, options);
  await manager.connect();
  return manager;
}

/** Starts a server that prints its URL. */
export async function listening({ command, args }, env = {}) {
  const { child, kill } = spawnTethered(command, args, { env: { ...process.env, ...env } });
  const exited = once(child, 'exit');
  const stop = () => (kill(), exited);
  afterTest(stop);
  let output = '';
  child.stdout.on('data', (chunk) => (output += chunk));
  child.stderr.resume();
  return { url: await until(() => /http:\/\/127\S+/.exec(output)?.[0]), stop };
}

export const everythingOver = (transport, env = {}) =>
  listening(node('-r', require.resolve('./loopback.js'), EVERYTHING, transport), env);

export const names = (tools) => tools.map((tool) => tool.name);
export const toolOf = (manager, name) => manager.tools().find((tool) => tool.name === `mcp__${name}`);
export const run = (tool, input = {}, signal = new AbortController().signal) =>
  tool.execute(tool.schema.parse(input), { signal });
export const call = (manager, name, input = {}, signal = undefined) => run(toolOf(manager, name), input, signal);

/** A zombie counts as gone: a container may have nothing that reaps orphans. */
export const isGone = (pid) =>
  /^(Z|$)/.test(
    spawnSync('ps', ['-o', 'stat=', '-p', String(pid)])
      .stdout.toString()
      .trim(),
  );
