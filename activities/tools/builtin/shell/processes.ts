import type { BackgroundProcess } from '../../../sandbox/background';
import type { ToolContext } from '../../tool';
import { describeEnding, inBackground, withNote } from './bash';

/** Long enough to see a command fail that cannot start at all. */
const START_MS = 1_000;
const READ_SECONDS = 5;
/** Output comes in bursts, and a model should not spend a round on each line. */
const BURST_MS = 200;

interface Report {
  content: string;
  isError: boolean;
}

export async function startProcess(command: string, limit: number, context: ToolContext): Promise<Report> {
  const { confinement, position, signal } = context;
  const launch = confinement.launch.bind(confinement);
  const started = await confinement.background.start({ ...inBackground(command), position, limit }, launch, signal);
  void started.gone.then(() => confinement.guard?.settle());
  await started.waitFor('end', START_MS, signal);
  const how = `Give run_bash "process": "${started.id}" and the command read, wait or stop.`;
  return report(started, `Started as background process ${started.id}. ${how} ${started.file.describe()}`);
}

export function findProcess(id: string, { confinement: { background } }: ToolContext): BackgroundProcess {
  const found = background.find(id);
  if (found) return found;
  const running = background.running.map((each) => each.id).join(', ') || 'none';
  throw new Error(
    `There is no background process ${id}. One that was started before the run moved to another worker is gone. ` +
      `Running now: ${running}. To run a command, leave process out.`,
  );
}

export async function controlProcess(
  found: BackgroundProcess,
  action: string,
  seconds: { asked: number | undefined; usual: number },
  context: ToolContext,
): Promise<Report> {
  const { signal } = context;
  if (action === 'stop' && !found.ending) {
    await found.stop();
    return { content: withNote(found.takeOutput(), `${found.id} is stopped.`), isError: false };
  }
  if (action === 'read') {
    await found.waitFor('output', (seconds.asked ?? READ_SECONDS) * 1_000, signal);
    await found.waitFor('end', BURST_MS, signal);
  } else if (action === 'wait') {
    await found.waitFor('end', (seconds.asked ?? seconds.usual) * 1_000, signal);
    // The count keeps the waits for a long, quiet build from being taken for a model that is stuck.
    return report(found, `${found.id} is still running after wait ${++found.waits}.`);
  } else if (action !== 'stop') {
    throw new Error('With process, the command is read, wait or stop. To run any other, leave process out.');
  }
  return report(found, `${found.id} is still running.`);
}

function report(found: BackgroundProcess, whileRunning: string): Report {
  const { id, ending } = found;
  const output = found.takeOutput();
  if (!ending) return { content: withNote(output, whileRunning), isError: false };
  const content = withNote(output, `${id} has ended. ${describeEnding({ ...ending, output })}`);
  return { content, isError: ending.status !== 0 };
}
