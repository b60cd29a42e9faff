import { readFileSync } from 'node:fs';
import { unescape } from 'node:querystring';
import { aborted } from 'node:util';
import { z } from 'zod';
import { attempt } from '../support/paths';
import { RunFault } from '../support/failures';

/** A forge has exactly one of these. */
interface TokenSource {
  /** The name of the worker's variable that holds the token. */
  tokenEnv?: string;
  /** The file that holds the token. It is read for each call, and hidden from the sandbox. */
  tokenFile?: string;
  /** Is asked for each call, so it should keep a token for as long as that lasts. */
  token?: () => string | Promise<string>;
}

export interface ForgeConfig extends TokenSource {
  /** Forgejo counts as `gitea`. */
  kind: 'github' | 'gitlab' | 'gitea';
  /** As in its repos' web addresses: `git.example.com`, `git.example.com:3000` or `example.com/gitlab`. */
  host: string;
  /** Default: the kind's usual place on `host`, over HTTPS. */
  apiUrl?: string;
}

const TOKEN_FORM = /^(gh[pousr]_|github_pat_|[\da-f]{40}$)/;

export const forgeConfigSchema: z.ZodType<ForgeConfig> = z
  .strictObject({
    kind: z.enum(['github', 'gitlab', 'gitea']),
    host: z.string().refine((host) => isPlainUrl(webAddress(host)), 'expected a host, such as git.example.com:3000'),
    apiUrl: z.string().refine(isPlainUrl, 'expected an http(s) URL with no credentials and no query').optional(),
    tokenEnv: z
      .string()
      .refine((name) => /^[a-z_]\w*$/i.test(name) && !TOKEN_FORM.test(name), "expected a variable's name, not a token")
      .optional(),
    tokenFile: z
      .string()
      .min(1)
      .refine((path) => !TOKEN_FORM.test(path), "expected a file's path, not a token")
      .optional(),
    token: z.custom<() => string>((value) => typeof value === 'function', 'expected a function').optional(),
  })
  .refine(
    (it) => [it.tokenEnv, it.tokenFile, it.token].filter(Boolean).length === 1,
    'expected one of tokenEnv, tokenFile and token',
  );

function webAddress(host: string): string {
  return host.includes('://') ? host : `https://${host}`;
}

function isPlainUrl(text: string): boolean {
  return /^https?:\/\/[^\s/@?#][^\s@?#]*$/i.test(text) && URL.canParse(text);
}

/** One project on a forge. It holds no secret, so it may be logged. */
export interface Forge extends TokenSource {
  kind: ForgeConfig['kind'];
  /** With no slash at its end. */
  apiUrl: string;
  /** Such as `team/app`, or on GitLab `team/subgroup/app`. */
  project: string;
}

const PUBLIC_FORGES: ForgeConfig[] = [
  { kind: 'github', host: 'github.com', apiUrl: 'https://api.github.com', tokenEnv: 'GITHUB_TOKEN' },
  { kind: 'gitlab', host: 'gitlab.com', apiUrl: 'https://gitlab.com/api/v4', tokenEnv: 'GITLAB_TOKEN' },
];
const PUBLIC_ALIAS = /^(?:www|ssh|altssh)\.(?=git(?:hub|lab)\.com$)/;
const API_PATHS = { github: '/api/v3', gitlab: '/api/v4', gitea: '/api/v1' };
const LOOPBACK = /^(localhost|127(\.\d+){3}|\[::1\])$/;

/**
 * The forge of a repo's address. Where the token goes is decided by the configuration, never by the address.
 * Throws a `RunFault` if no forge is known, and an `Error` if this worker lacks the token.
 */
export function findForge(repo: string, configured: readonly ForgeConfig[] = []): Forge {
  const address = parseAddress(repo);
  const config = choose(address, configured) ?? choose(address, PUBLIC_FORGES);
  if (!config) {
    throw new RunFault(
      `No forge is known for this repo on ${address.host}, so no pull request can be opened. ` +
        "Add it to `publishing.forges` in the worker's config.",
    );
  }
  const { kind, tokenEnv, tokenFile, token } = config;
  const forge = {
    kind,
    apiUrl: apiUrlOf(config, address),
    project: projectOf(address, config),
    tokenEnv,
    tokenFile,
    token,
  };
  if (!token) checked(forge, storedToken(forge));
  return forge;
}

export const tokenSourceOf = ({ tokenEnv, tokenFile }: Forge) =>
  tokenEnv ?? tokenFile ?? "the result of the forge's `token`";

/** The token as it is at this moment, since an App's lasts only an hour. */
export async function readToken(forge: Forge, signal: AbortSignal): Promise<string> {
  if (!forge.token) return checked(forge, storedToken(forge));
  const ended = aborted(signal, forge).then(() => signal.throwIfAborted());
  const given = await Promise.race([Promise.resolve().then(forge.token), ended]).catch(() => {
    // The function's error may quote a token or a private key that the worker does not know, so none of it is kept.
    throw new Error(`The function \`token\` for ${forge.apiUrl} has failed, or has not answered in time.`);
  });
  return checked(forge, given);
}

export const storedToken = ({ tokenEnv = '', tokenFile }: TokenSource) =>
  tokenFile ? attempt(() => readFileSync(tokenFile, 'utf8')) : process.env[tokenEnv];

function checked(forge: Forge, given: unknown): string {
  const token = typeof given === 'string' && given.trim();
  const source = tokenSourceOf(forge);
  const lack = forge.tokenEnv ? 'is not set' : 'is missing, unreadable or empty';
  if (!token)
    throw new Error(`A pull request needs a token for ${forge.apiUrl}, and ${source} ${lack} on this worker.`);
  // The token is checked here because fetch would quote it in its own error for a bad header.
  if (/[^!-~]/.test(token)) throw new Error(`${source} is not a token: it holds a space or a special character.`);
  return token;
}

function parseAddress(repo: string): URL {
  const scpStyle = /^(?:[^/@]+@)?(\[[^\]]+\]|[^/:]+):(?!\/\/)\/?(.*)$/.exec(repo);
  const address = URL.parse(scpStyle ? `ssh://${scpStyle[1] ?? ''}/${scpStyle[2] ?? ''}` : repo);
  if (!address?.hostname) {
    throw new RunFault('A pull request needs a repo on a forge, given by its https or ssh address, and not by a path.');
  }
  address.hostname = address.hostname.toLowerCase().replace(PUBLIC_ALIAS, '');
  return address;
}

const isWeb = (address: URL) => /^https?:$/.test(address.protocol);
const siteOf = (config: ForgeConfig) => new URL(webAddress(config.host));
const withoutEndSlash = (text: string) => text.replace(/\/+$/, '');

function choose(address: URL, configs: readonly ForgeConfig[]): ForgeConfig | undefined {
  const onHost = configs.filter((config) => siteOf(config).hostname === address.hostname);
  if (!isWeb(address)) {
    // The port and the path of an ssh address say nothing of the web site's.
    if (onHost.length > 1) throw new RunFault(`${address.hostname} has several forges. Give the repo's https address.`);
    return onHost[0];
  }
  const hasPort = (config: ForgeConfig) => {
    const { port } = siteOf(config);
    return port === address.port || (port === '' && URL.parse(config.apiUrl ?? '')?.host === address.host);
  };
  return onHost
    .filter((config) => hasPort(config) && address.pathname.startsWith(`${subPathOf(config)}/`))
    .sort((a, b) => subPathOf(b).length - subPathOf(a).length)[0];
}

/** Such as `/gitlab`, from the host or else from an API on that host. Empty for a forge at the root. */
function subPathOf(config: ForgeConfig): string {
  const site = siteOf(config);
  const api = URL.parse(config.apiUrl ?? '');
  const aboveApi = api?.hostname === site.hostname ? /^(.*)\/api\/v\d\/?$/.exec(api.pathname)?.[1] : undefined;
  return withoutEndSlash(site.pathname) || (aboveApi ?? '');
}

function apiUrlOf(config: ForgeConfig, address: URL): string {
  if (config.apiUrl !== undefined) return withoutEndSlash(config.apiUrl);
  const site = siteOf(config);
  if (config.kind === 'github' && /^github\.com$|\.ghe\.com$/.test(site.host)) return `https://api.${site.host}`;
  if (address.protocol === 'http:' && !config.host.includes('://')) {
    if (!LOOPBACK.test(site.hostname)) {
      throw new RunFault(
        `The token for ${site.host} is not sent over plain HTTP unasked. ` +
          "Give the repo's https address, or set the forge's `apiUrl`.",
      );
    }
    site.protocol = 'http:';
  }
  return withoutEndSlash(site.href) + API_PATHS[config.kind];
}

function projectOf(address: URL, config: ForgeConfig): string {
  const path = address.pathname.slice(isWeb(address) ? subPathOf(config).length : 0);
  const names = withoutEndSlash(path)
    .replace(/\.git$/, '')
    .split('/')
    .filter(Boolean)
    .map((name) => unescape(name));
  const fits = config.kind === 'gitlab' ? names.length >= 2 : names.length === 2;
  if (fits && names.every((name) => /^(?!\.\.?$|-$)[\w.+-]+$/.test(name))) return names.join('/');
  throw new RunFault(
    `${path || '/'} is not the path of a project on ${address.host}, such as /team/app. ` +
      'If the forge is served under a path, end its `host` with that path.',
  );
}
