import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse, stringify } from 'yaml';
import { addUrl, scrubLog } from '../../support/secrets';
import { attempt } from '../../support/paths';
import { type Target, targetOf } from './hosts';

const linesLike = (pattern: RegExp) => (text: string) => text.split(/\r?\n/).filter((line) => pattern.test(line));
const indexLines = linesLike(/^\s*(\[|(extra[-_])?index[-_]url|trusted[-_]host|https?:)/);

function channelLines(text: string): string[] {
  const settings = Object.entries(parse(text) as object).filter(([name]) => name.includes('channel'));
  return stringify(Object.fromEntries(settings)).split('\n');
}

/** The user's files in which a package manager finds its registry, and the lines that say so. */
const SETTINGS = {
  '.npmrc': linesLike(/^\s*(@[^\s:]+:)?registry\s*=/),
  '.config/pip/pip.conf': indexLines,
  '.pip/pip.conf': indexLines,
  '.condarc': channelLines,
};
const VARIABLE = /^(npm_config|yarn|corepack|pip|uv|conda|mamba|cargo)_.*(registry|index|channel|links)|^GOPROXY$/i;

/** Has each package manager say where it would go. Pip's usual index keeps its files on a second host. */
export const ASK_MANAGERS = `exec 2>/dev/null
  npm config get registry & yarn config get registry & go env GOPROXY &
  { conda config --show channel_alias channels || micromamba config list channel_alias channels --all; } &
  pip=$(python3 -m pip config list)
  echo "$pip" | grep -E 'index-url|find-links'
  echo "$pip" | grep -qF .index-url ||
    python3 -c 'from pip._internal.models.index import PyPI as p; print(p.url, "https://" + p.file_storage_domain)'
  wait`;

/**
 * The sandbox hides those files, and a package manager would then take a private package's name to a public registry.
 * So its home gets these copies, by their paths, which hold the registries and no credentials.
 */
export function registrySettings(userHome: string): Record<string, string> {
  const copies = Object.entries(SETTINGS).flatMap(([path, pick]) => {
    const lines = attempt(() => pick(new TextDecoder().decode(readFileSync(join(userHome, path))))) ?? [];
    const text = `${withoutCredentials(lines.join('\n'))}\n`;
    return /[=:]/.test(text) ? [[path, text] as const] : [];
  });
  return Object.fromEntries(copies);
}

/** The same for the worker's variables, of which commands get none that holds a password. */
export function registryVariables(env: NodeJS.ProcessEnv): Record<string, string> {
  const named = Object.entries(env).filter(([name, value]) => VARIABLE.test(name) && value?.includes('://'));
  return Object.fromEntries(named.map(([name, value = '']) => [name, withoutCredentials(value)]));
}

/** Some registries take a token in the path. */
function withoutCredentials(text: string): string {
  for (const [url] of text.matchAll(/https?:\S+/g)) addUrl(url);
  return scrubLog(text.replace(/(?<=:\/\/)[^\s/]*@/g, ''));
}

export function addressesIn(text: string): Target[] {
  return [...text.matchAll(/https?:\/\/[^\s,|'"/]+/g)].flatMap(([url]) => targetOf(URL.parse(url)) ?? []);
}
