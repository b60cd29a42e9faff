import { createHash } from 'node:crypto';

const MAX_NAME = 64;
const MAX_SERVER_LABEL = 32;

/** `mcp__server__`. No server's prefix starts with another's, so tools of different servers cannot clash. */
export function toolPrefix(server: string, allServers: string[]): string {
  const label = (name: string) => legal(name).replace(/_+/g, '_').replace(/_$/, '');
  return `mcp__${unique(server, allServers, label, MAX_SERVER_LABEL)}__`;
}

export function toolName(prefix: string, tool: string, allTools: string[]): string {
  return prefix + unique(tool, allTools, legal, MAX_NAME - prefix.length);
}

function legal(name: string): string {
  return name.replace(/[^A-Za-z0-9_-]/g, '_');
}

/** A name that needs no change is kept. One that is too long, or that changes into another's, ends in a hash. */
function unique(name: string, all: string[], spell: (name: string) => string, limit: number): string {
  const spelled = spell(name);
  const clashes = spelled !== name && all.some((other) => other !== name && spell(other) === spelled);
  if (spelled && spelled.length <= limit && !clashes) return spelled;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 8);
  return `${spelled.slice(0, limit - hash.length - 1)}-${hash}`;
}
