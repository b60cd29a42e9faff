import { execFile } from 'node:child_process';
import { existsSync, readFileSync } from 'node:fs';
import { promisify } from 'node:util';
import which from 'which';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { attempt } from '../support/paths';
import { isolation } from './mounts';
import { type NamespaceTools, openNamespace } from './network/namespace';

/** What of the sandbox works here. `problem` gives the cause and the remedy for what does not. */
interface Availability {
  bwrap?: string;
  network?: NamespaceTools;
  problem?: string;
}

const INSTALLERS = ['apt-get install', 'dnf install', 'zypper install', 'apk add', 'pacman -S'];

/** Tries the sandbox, since containers and AppArmor often forbid the namespaces that it needs. */
export async function probeSandbox(needsNetwork: boolean, env: NodeJS.ProcessEnv): Promise<Availability> {
  if (process.platform !== 'linux')
    return { problem: 'The sandbox needs Linux. Run the worker in a Linux container or virtual machine.' };
  const find = (name: string) => which.sync(name, { nothrow: true, path: env.PATH }) ?? undefined;
  const install = (name: string) => {
    const installer = INSTALLERS.find((command) => existsSync(`/usr/bin/${command.split(' ')[0]}`));
    return installer ? `Install it with "sudo ${installer} ${name}".` : `Install the package ${name}.`;
  };
  const [bwrap, nsenter] = [find('bwrap'), find('nsenter')];
  if (!bwrap) return { problem: `The sandbox needs bubblewrap, and bwrap is not on PATH. ${install('bubblewrap')}` };

  const sandboxed = [bwrap, ...isolation(true), '/bin/sh', '-c', ':'];
  const failure = await failureOf(() => run(sandboxed));
  if (failure) return { problem: `Bubblewrap does not work here (${failure}). ${remedy()}` };
  if (!needsNetwork) return { bwrap };
  if (!nsenter) return { bwrap, problem: `The sandbox's network needs nsenter on PATH. ${install('util-linux')}` };

  const network = { bwrap, nsenter };
  const noNetwork = await failureOf(async () => {
    const namespace = await openNamespace(network, []);
    await run([...namespace.entry, ...sandboxed]).finally(() => namespace.close());
  });
  if (!noNetwork) return { bwrap, network };
  const advice =
    'Allow network namespaces, which gVisor lacks, or guard the network outside and set sandboxNetwork: true.';
  return {
    bwrap,
    problem: `The sandbox cannot make a network here (${noNetwork}). ${isAppArmored() ? remedy() : advice}`,
  };
}

const run = ([command = '', ...args]: string[]) => promisify(execFile)(command, args, { env: {}, timeout: 30_000 });

function failureOf(step: () => Promise<unknown>): Promise<string | undefined> {
  return step().then(
    () => undefined,
    (error: unknown) => oneLine((error as { stderr?: string }).stderr?.trim() || errorMessage(error), 300),
  );
}

const setting = (name: string) => attempt(() => readFileSync(`/proc/sys/${name.replace('.', '/')}`, 'utf8').trim());
const isAppArmored = () => setting('kernel.apparmor_restrict_unprivileged_userns') === '1';

function remedy(): string {
  const off = ['kernel.unprivileged_userns_clone', 'user.max_user_namespaces'].find((name) => setting(name) === '0');
  if (off)
    return `User namespaces are off. Turn them on with "sudo sysctl -w ${off}=${off.includes('max') ? 65_536 : 1}".`;
  if (process.env.KUBERNETES_SERVICE_HOST)
    return 'Give the pod hostUsers: false, procMount: Unmasked, and Unconfined profiles for seccomp and AppArmor.';
  if (existsSync('/.dockerenv') || existsSync('/run/.containerenv'))
    return 'Start the container with a --security-opt for each of seccomp=unconfined, apparmor=unconfined and systempaths=unconfined.';
  if (isAppArmored()) {
    return (
      'AppArmor restricts user namespaces. Give bwrap a profile with "userns,", or run ' +
      '"sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0".'
    );
  }
  return "Allow the worker's user to make user namespaces and to mount /proc in them.";
}
