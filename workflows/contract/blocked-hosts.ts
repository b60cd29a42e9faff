import type { Tally } from './run';

/** A command can ask for any number of hosts, and a result must stay small. */
export const MAX_BLOCKED_HOSTS = 50;

export const mergeBlocked = (lists: (readonly string[] | undefined)[]) =>
  [...new Set(lists.flatMap((hosts) => hosts ?? []))].slice(0, MAX_BLOCKED_HOSTS);

export function addBlocked(tally: Tally, hosts?: readonly string[]): Tally {
  return hosts ? { ...tally, blockedHosts: mergeBlocked([tally.blockedHosts, hosts]) } : tally;
}

/** Whoever steers the model chooses the hosts, so the flag comes with a caution. */
export function describeBlocked(hosts: readonly string[]): string {
  const flags = hosts.map((host) => `--allow-host ${host.startsWith('[') ? `'${host}'` : host}`);
  return `The sandbox refused ${hosts.join(', ')}. If the model can be trusted there, give the worker ${flags.join(' ')}`;
}
