import type { Tally } from './run';

/** A command can ask for any number of hosts, and a result must stay small. */
export const MAX_BLOCKED_HOSTS = 50;

export function addBlocked(tally: Tally, hosts?: readonly string[]): Tally {
  if (!hosts) return tally;
  return {
    ...tally,
    blockedHosts: [...new Set([...(tally.blockedHosts ?? []), ...hosts])].slice(0, MAX_BLOCKED_HOSTS),
  };
}

export const allowFlags = (hosts: readonly string[]) =>
  hosts.map((host) => `--allow-host ${host.startsWith('[') ? `'${host}'` : host}`).join(' ');

export function describeBlocked(hosts: readonly string[]): string {
  return `The sandbox refused ${hosts.join(', ')}. The worker allows that with ${allowFlags(hosts)}.`;
}
