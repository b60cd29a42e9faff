import type { ToolOutcome } from './contract/activities';
import type { Run } from './run';

const GONE =
  'The background processes that were running are gone, because the worker was lost or restarted. ' +
  'Start again those that you still need. Their ids and output files are gone too.';

/** Keeps track of whether the tree has background processes, from what each call reports. */
export function trackProcesses(run: Run, { processes, remade }: ToolOutcome, isSaved: boolean): void {
  const { progress } = run.state;
  if (remade || progress.processes?.id !== processes?.id) loseProcesses(run);
  if (processes?.running) progress.processes = { id: processes.id, queue: run.pod.placement.queue };
  else if (isSaved) progress.processes = undefined;
}

/** Tells the model. A pod that the run has left may still be alive, and is told to stop them. */
export function loseProcesses({ state, pod }: Run): void {
  const { processes } = state.progress;
  if (!processes) return;
  state.progress.processes = undefined;
  state.note('workspace', GONE);
  if (processes.queue !== pod.placement.queue) pod.abandonProcesses(processes.queue);
}

/** When the work in a workspace is over: stops them, and saves what they have written since the last checkpoint. */
export async function endProcesses({ state, pod }: Run): Promise<void> {
  if (!pod.ownsWorkspace || !state.progress.processes) return;
  const stopped = await pod.callOrFail('stopProcesses', { save: true }, 'stop background processes');
  state.progress.processes = undefined;
  state.noteBlocked(stopped);
  if (stopped.checkpoint) pod.placement.checkpoint = stopped.checkpoint;
}
