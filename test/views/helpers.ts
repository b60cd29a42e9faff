import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isNotFound } from '../../client/support/service-errors';
import { loadCassette } from '../../workers';
import { replayCassette } from '../../workers/replay';
import { folder } from '../support/files';
import { cyberine } from '../support/processes';
import { address, agentOn, temporal } from '../support/rig';
import { until } from '../support/wait';

/** The command, as a client of the tests' server. */
export const cli = (args, options = {}) => cyberine(args, { env: { TEMPORAL_ADDRESS: address }, ...options });

export async function collect(events) {
  const all = [];
  for await (const event of events) all.push(event);
  return all;
}

export const innermost = (event) => (event.type === 'subagentEvent' ? innermost(event.event) : event);

export function saved(text, name = 'run.jsonl') {
  const file = join(folder(), name);
  writeFileSync(file, text);
  return file;
}

/** A provider that nothing listens for. */
export const GONE = { baseURL: 'http://127.0.0.1:1/v1' };

/** Replays a cassette's text against agents that have these options. */
export async function replay(text, agent = {}, { others = [], ...worker } = {}) {
  const agents = [agent, ...others].map((options) => agentOn(GONE, options));
  const options = { agents, temporal: { address }, home: folder(), taskQueue: 'replays', logLevel: 'ERROR', ...worker };
  return replayCassette(await loadCassette(saved(text)), temporal, options);
}

/** What a replay has in common with its recording. */
export const outcome = ({ status, error, text, rounds, usage, subagents, divergence }) => ({
  status,
  error,
  text,
  rounds,
  usage: { ...usage, costUsd: usage.costUsd?.toFixed(8) },
  subagents,
  divergence,
});

/** Deletes a Temporal run, as its retention would. */
export async function expire(workflowId, runId?) {
  const workflowExecution = { workflowId, runId };
  await temporal.workflowService.deleteWorkflowExecution({ namespace: 'default', workflowExecution });
  const history = () => temporal.workflow.getHandle(workflowId, runId).fetchHistory();
  await until(() =>
    history().then(
      () => false,
      (error) => isNotFound(error),
    ),
  );
}

/** A step that waits until `open` is called. */
export function gate(step?) {
  let open;
  const opened = new Promise((resolve) => (open = () => resolve(step)));
  return { step: () => opened, open };
}

export const HANG = { text: 'Thinking', fault: 'hang' };
