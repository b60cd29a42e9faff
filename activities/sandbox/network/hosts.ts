import type { LookupAddress } from 'node:dns';
import { lookup } from 'node:dns/promises';
import { BlockList, isIP } from 'node:net';
import { networkInterfaces } from 'node:os';

/** `host` is spelled as a URL spells it, with an IPv6 address in brackets. In an entry it may be `*` or `*.domain`. */
export interface Entry {
  host: string;
  port?: number;
}
export type Target = Required<Entry>;

/** No other character gets through, so a host is safe in a shell, a header and a page. */
const ENTRY = /^(\*|(?:\*\.)?\w[\w.-]{0,252}|\[[\da-f:.]+\])(?::(\d{1,5}))?$/i;

export const NOT_A_HOST =
  'Expected a host such as example.com, *.example.com or localhost:5432, with no scheme or path';

export function parseEntry(text: string): Entry | undefined {
  const [, name, digits] = ENTRY.exec(text) ?? [];
  // A URL gives each address one spelling, whether it came as 0x7f.1 or as 2130706433.
  const host = name && URL.parse(`http://${name}`)?.hostname.replace(/\.$/, '');
  const port = digits === undefined ? undefined : Number(digits);
  return host && port !== 0 && (port ?? 1) < 65_536 ? { host, port } : undefined;
}

export function parseTarget(text: string): Target | undefined {
  const { host, port } = parseEntry(text) ?? {};
  return host && port && !host.startsWith('*') ? { host, port } : undefined;
}

export function targetOf(url: URL | null): Target | undefined {
  if (url?.protocol !== 'http:' && url?.protocol !== 'https:') return undefined;
  return parseTarget(`${url.hostname}:${url.port || (url.protocol === 'https:' ? 443 : 80)}`);
}

export const nameOf = ({ host, port }: Target) => `${host}:${port}`;
export const unbracketed = (host: string) => host.replace(/^\[|\]$/g, '');

function matches(entry: Entry, { host, port }: Target): boolean {
  const fits = entry.host.startsWith('*') ? host.endsWith(entry.host.slice(1)) : sameHost(entry.host, host);
  return fits && (entry.port ?? port) === port;
}

const sameHost = (a: string, b: string) => a === b || [a, b].sort().join() === '127.0.0.1,localhost';
const isLocalhost = (host: string) => /(^|\.)localhost$/.test(host);
const familyOf = (address: string) => (isIP(address) === 6 ? 'ipv6' : 'ipv4');

/** A list also holds the IPv6 forms that lead to its IPv4 addresses. It knows the mapped form by itself. */
function listOf(subnets: readonly string[]): (address: string) => boolean {
  const list = new BlockList();
  for (const subnet of subnets) {
    const [address = '', bits = isIP(address) === 4 ? 32 : 128] = subnet.split('/');
    list.addSubnet(address, Number(bits), familyOf(address));
    if (isIP(address) === 4) list.addSubnet(`64:ff9b::${address}`, 96 + Number(bits), 'ipv6');
  }
  return (address) => list.check(address, familyOf(address));
}

const isLoopback = listOf(['127.0.0.0/8', '0.0.0.0/8', '::/96']);
/** Link-local, and where the clouds of Amazon, Google, Alibaba, Microsoft and Oracle keep metadata outside it. */
const isMetadata = listOf(
  '169.254.0.0/16 fe80::/10 fd00:ec2::/32 fd20:ce::254 100.100.100.200 168.63.129.16 192.0.0.192'.split(' '),
);

export const isLoopbackHost = (host: string) => isLocalhost(host) || isLoopback(unbracketed(host));

function resolve(host: string): Promise<LookupAddress[]> {
  return lookup(isLocalhost(host) ? 'localhost' : unbracketed(host), { all: true });
}

/** How to get to a target: by addresses that were judged, or through the worker's own proxy. */
export type Route = { addresses: LookupAddress[] } | { through: URL };

/**
 * Undefined unless an entry opens the target. Whoever owns a name can point it anywhere, so an address of this machine
 * or of Temporal takes an entry that means it, and one for metadata takes the address itself.
 */
export async function findRoute(
  target: Target,
  all: readonly Entry[],
  { through, temporal }: { through?: URL; temporal?: Target },
): Promise<Route | undefined> {
  const isExact = ({ host, port }: Entry) => port !== undefined && !host.startsWith('*');
  // A server's replicas have other addresses than its name, but the same port.
  const mayBeTemporal =
    target.port === temporal?.port && (![80, 443].includes(target.port) || matches(temporal, target));
  const entries = all.filter((entry) => matches(entry, target) && (isExact(entry) || !mayBeTemporal));
  // A name is looked up only once it is allowed, since the question alone could carry data out.
  if (entries.length === 0) return undefined;
  // Behind a proxy, outside names often do not resolve.
  const found = await (through ? resolve(target.host).catch(() => []) : resolve(target.host));
  const own = Object.values(networkInterfaces()).flatMap((each) => each ?? []);
  const servers = temporal ? await resolve(temporal.host).catch(() => []) : [];
  const isOurs = listOf([...own, ...servers].map(({ address }) => address));
  const opens = ({ host, port }: Entry, address: string) => {
    const isAddress = isIP(unbracketed(host)) !== 0;
    if (isMetadata(address)) return isAddress;
    if (!isLoopback(address) && !isOurs(address)) return true;
    if (target.port === temporal?.port) return isExact({ host, port });
    return isAddress || isLocalhost(host) || (port !== undefined && host !== '*');
  };
  const addresses = found.filter(({ address }) => entries.some((entry) => opens(entry, address)));
  if (through) return addresses.length === found.length ? { through } : undefined;
  return addresses.length > 0 ? { addresses } : undefined;
}
