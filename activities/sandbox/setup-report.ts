import { randomUUID } from 'node:crypto';
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { oneLine, shellWord } from '../../workflows/support/text';
import { attempt, smallFile } from '../support/paths';
import { scrub } from '../support/secrets';
import type { Confinement, Privileges } from './confinement';
import { withoutSecrets } from './environment';
import { PROXY_VARIABLE } from './network';

const SHELLS_OWN = /^(_|PWD|OLDPWD|SHLVL|SHELLOPTS|BASHOPTS)$/;
const MAX_NAMED = 5;

/**
 * Wraps a setup's script so that it writes a report into its temp folder: its variables before and after, and the
 * processes that outlive it. The variables are noted before each `exit` and `exec`, since the EXIT trap is the setup's.
 */
export function withReport(script: string, sandboxed: boolean): string {
  const mark = randomUUID();
  // In the sandbox, process 2 is the command, and every other child of process 1 is an orphan.
  const find = sandboxed ? `grep -ls '^PPid:.1$' /proc/{[3-9],[1-9][0-9]*}/status` : `grep -ls ${mark} /proc/*/environ`;
  return `__report=$TMPDIR/.setup __setup=${shellWord(script)}
    __note() { /usr/bin/env -0 >|"$__report-$1" || :; }
    __begin() {
      export CYBERINE_SETUP=${mark}; __note before
      trap '{ case $BASH_SUBSHELL$BASH_COMMAND in 1exit*|1exec*) __note after;; esac; } 2>/dev/null' DEBUG
    }
    (set -o functrace; __begin; eval "$__setup"; exit); __status=$?
    # A process that is just starting or ending gets a moment for that.
    [ -z "$(${find})" ] || sleep 0.3
    for __file in $(${find}); do
      echo "\${__file//[^0-9]} $(tr '\\0\\n' '  ' <"\${__file%/*}/cmdline")"
    done 2>/dev/null >"$__report-left"
    exit $__status`;
}

/** Reads the report from `tmp`, stops the processes in it, and keeps the exports. Gives what the user must know. */
export function takeReport(confinement: Confinement, tmp: string, privileges?: Privileges): string | undefined {
  const [before = '', after = '', left = ''] = ['before', 'after', 'left'].map((part) => {
    const text = smallFile(join(tmp, `.setup-${part}`));
    attempt(() => rmSync(join(tmp, `.setup-${part}`)));
    return text;
  });
  const processes = [...left.matchAll(/^(\d+) (.+)/gm)].map(([, pid, line = '']) => {
    // The sandbox takes its processes with it, and its ids are not the worker's.
    if (!confinement.sandboxed) attempt(() => process.kill(Number(pid), 'SIGKILL'));
    return line.includes('__command') ? 'a subshell' : `\`${oneLine(scrub(line).trim(), 100)}\``;
  });
  const withheld = after ? keepExports(confinement, variablesIn(before), variablesIn(after), tmp, privileges) : [];
  const notices = [
    processes.length > 0 &&
      `What the setup left running was stopped: ${processes.slice(0, MAX_NAMED).join(', ')}. ` +
        'If the check needs it, start it in the check.',
    withheld.length > 0 && `These exports of the setup may hold a secret, and were dropped: ${withheld.join(', ')}.`,
  ];
  return notices.filter(Boolean).join(' ') || undefined;
}

type Variables = Map<string, string>;

const variablesIn = (text: string): Variables =>
  new Map([...text.matchAll(/(?<=^|\0)([a-z_]\w*)=([^\0]*)/gi)].map(([, name = '', value = '']) => [name, value]));

/** A header for Basic authentication holds its password so. */
const fromBase64 = (text: string) => text.replace(/[\w+/\n]+/g, (run) => Buffer.from(run, 'base64').toString());

/** Gives the names of the variables that were left out as secrets. */
function keepExports(confinement: Confinement, before: Variables, after: Variables, tmp: string, access?: Privileges) {
  const secrets = Object.values(access?.env ?? {});
  const [lines, withheld]: [string[], string[]] = [[], []];
  for (const name of new Set([...before.keys(), ...after.keys()])) {
    const [old = '', value] = [before.get(name), after.get(name)];
    if (value === before.get(name) || SHELLS_OWN.test(name) || (confinement.network && PROXY_VARIABLE.test(name)))
      continue;
    // Of a list such as PATH only the additions are kept, since the rest differs between workers and networks.
    const parts = value?.split(/[: ]/.test(old) ? old : '\0') ?? [];
    const isSecret = (part: string) =>
      scrub(part) !== part ||
      secrets.some((secret) => `${part} ${fromBase64(part)}`.includes(secret)) ||
      (secrets.length > 0 && !(name in withoutSecrets({ [name]: part })));
    // A privileged setup's home is thrown away, so the run's own takes its place.
    const word = (part: string) => shellWord(part.replaceAll(join(tmp, '..'), join(confinement.tmp.real, '..')));
    if (parts.some(isSecret)) withheld.push(name);
    else lines.push(value === undefined ? `unset ${name}` : `export ${name}=${parts.map(word).join(`"$${name}"`)}`);
  }
  confinement.setExports(lines.join('\n'));
  return withheld;
}
