import { loadMcpConfig } from '../../activities/mcp/config';
import { McpManager } from '../../activities/mcp/manager';
import { oneLine } from '../../workflows/support/text';
import type { Flags } from '../flags';
import { loadSettings } from '../settings';
import { asUsage, exitCodeOf, print, printJson } from '../terminal';

export async function mcp(flags: Flags): Promise<number> {
  const { agents } = await loadSettings(flags);
  const servers = [];
  for (const { id: agent, mcp: files = [] } of agents) {
    const manager = new McpManager(await asUsage(() => loadMcpConfig([...files])), { workspaceFolder: process.cwd() });
    await manager.connect();
    for (const [server, status] of Object.entries(manager.status())) {
      const tools = manager.tools(server).map(({ name, description }) => ({ name, description }));
      servers.push({ agent, server, ...status, tools });
    }
    await manager.close();
  }

  if (flags.json) printJson(servers);
  else if (servers.length === 0) print('No agent has an MCP server. List config files in its "mcp" option.');
  for (const { agent, server, state, error, tools, skipped = [] } of flags.json ? [] : servers) {
    print(`${server} (${agent}): ${state}${error ? `. ${error}` : ''}`);
    for (const { name, description } of tools) print(`  ${name}  ${oneLine(description, 70)}`);
    for (const reason of skipped) print(`  left out: ${reason}`);
  }
  return exitCodeOf(servers.every(({ state }) => state === 'connected'));
}
