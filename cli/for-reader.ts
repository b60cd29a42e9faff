// Completes a run's result with what only the command line knows.
import { describeRun } from '../client/history/fetch';
import { outlastOutage } from '../client/support/service-errors';
import { batchIdOf } from '../workflows/contract/batch';
import { doubtsOf } from '../workflows/contract/job';
import { DEFAULT_TASK_QUEUE, followUpCommand, ownQueue, pastable } from '../workflows/contract/names';
import type { Shown } from './render/results';
import type { CommandContext } from './settings';
import { findLaunch } from './worker';

/** The command that goes on from a run, if its error ends with one. */
export function followUpIn({ id, error = '' }: Pick<Shown, 'id' | 'error'>): string | undefined {
  const task = /cyberine run "([^"]*)" --from .*$/.exec(error)?.[1];
  return task && followUpCommand(id, task);
}

/** Gives a function for the run `id`, or for the runs of that batch. It adds their doubts, and makes a follow-up work as shown. */
export async function forReader({ client, flags }: CommandContext, id: string) {
  const launch = (await findLaunch(id)) ?? (await findLaunch(batchIdOf(id) ?? id));
  const [queue] = (await outlastOutage(() => describeRun(client, id))).taskQueue.split(ownQueue('', ''));
  const options = [
    ['--task-queue', queue === DEFAULT_TASK_QUEUE ? undefined : queue],
    ['--config', (launch ?? flags).config],
    ['--base-url', launch?.baseUrl],
    ['--model', launch?.model],
    ['--agent', launch?.agent],
    ...(launch?.allowHost ?? []).map((host) => ['--allow-host', host]),
  ].flatMap(([flag = '', value]) => (value ? ` ${flag} ${pastable(value)}` : []));
  if (launch?.sandbox === false) options.push(' --no-sandbox');
  // The folder has the config and the keys.
  const cd = launch?.cwd && launch.cwd !== process.cwd() ? `cd ${pastable(launch.cwd)} && ` : '';

  return <Run extends Shown>(run: Run): Run & { doubts?: string[] } => {
    const [command, doubts] = [followUpIn(run), doubtsOf(run)];
    const error = command ? run.error?.replaceAll(command, () => cd + command + options.join('')) : run.error;
    return { ...(doubts.length > 0 && { doubts }), ...run, error };
  };
}
