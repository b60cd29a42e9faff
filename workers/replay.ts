import type { Client } from '@temporalio/client';
import { Worker } from '@temporalio/worker';
import { z } from 'zod';
import { parse } from '../activities/support/schemas';
import type { Cassette, CassetteStats } from '../activities/vcr/cassette';
import { replayingClient, replayTools } from '../activities/vcr/replaying';
import { AgentClient, newRunId } from '../client/agent-client';
import { HISTORIES_VERSION } from '../client/history/journal';
import { runSummary } from '../workflows/contract/listing';
import type { RunResult } from '../workflows/contract/run';
import { errorMessage } from '../workflows/support/text';
import { LoopAgentAdapter, type LoopAgentAdapterOptions, optionsOf } from './adapter';
import type { CyberineConfig } from './config/config';
import { PRESETS } from './config/presets';
import { installRuntime } from './runtime';
import { startWorker, type WorkerOptions } from './start-worker';
import { workflowOptions } from './workflow-bundle';

interface Replay extends RunResult, CassetteStats {
  /** The first point at which the run left its recording. Left out on a match. */
  divergence?: string;
}

/** The agents that a recorded run had, if it ran with no config file. */
export function agentsOf(cassette: Cassette): LoopAgentAdapterOptions[] {
  const { agent } = startOf(cassette);
  const model = cassette.preambleAt('', 1)?.model ?? 'unknown';
  // An unknown endpoint keeps the price table from lending the model a context window that it did not have.
  return [{ id: agent, baseURL: 'http://localhost', ...PRESETS.find(({ id }) => id === agent), model }];
}

/** Runs a cassette's task on a worker of its own, whose agents answer and act from the cassette alone. */
export async function replayCassette(
  cassette: Cassette,
  client: Client,
  options: WorkerOptions & { taskQueue: string },
): Promise<Replay> {
  const { agent, input } = startOf(cassette);
  const agents = options.agents.map(optionsOf).map((given) => {
    const { tools } = new LoopAgentAdapter({ ...given, enableSubagents: false });
    return { ...given, setupAccess: undefined, llm: replayingClient(cassette), tools: replayTools(tools, cassette) };
  });
  if (!agents.some(({ id }) => id === agent))
    throw new Error(`The cassette needs the agent "${agent}", which the config lacks.`);

  const id = newRunId().replace('run', 'replay');
  // `list` does not read this queue, so the recorded cost does not look as if it had been spent again.
  const taskQueue = `${options.taskQueue}.${id}`;
  const worker = await startWorker({
    ...options,
    agents,
    taskQueue,
    deployment: undefined,
    workspaceRoots: [],
    sandbox: 'off',
    sandboxNetwork: true,
    // A viewer would add the recorded cost to what was really spent.
    untraced: true,
  });
  try {
    // `AgentClient.start` would judge the input by today's rules, and a cassette of any release must replay.
    await client.workflow.start(agent, { workflowId: id, taskQueue, args: [input], staticSummary: runSummary(input) });
    const result = await new AgentClient(client).attach(id).result();
    return { ...result, ...cassette.stats(), divergence: firstDivergence(cassette, result, agent) };
  } finally {
    await worker.stop();
  }
}

/** A cassette from `createCassetteRecorder` has no header for its run, but its first request holds the task. */
function startOf(cassette: Cassette) {
  const first = cassette.modelEntries().find(({ position }) => position === '');
  const start = cassette.run ?? (first?.notes?.[0] && { agent: first.agent, input: { task: first.notes[0] } });
  if (start) return start;
  throw new Error('The cassette holds no request of a root agent, so there is nothing to replay.');
}

function firstDivergence(cassette: Cassette, result: RunResult, rootAgent: string): string | undefined {
  const at = ({ position, turn }: { position: string; turn?: number }, agent?: string) => {
    agent ??= cassette.modelEntries().find((entry) => entry.position === position)?.agent ?? rootAgent;
    return `${position ? `subagent ${position.slice(1)}` : 'the root agent'} (${agent})${turn ? `, turn ${turn}` : ''}`;
  };
  const { misses, unused } = cassette.stats();
  const [miss] = misses;
  const [skipped] = unused;
  if (miss) return `${at(miss, miss.agent)}: ${miss.difference}`;
  const ended = `ended as ${result.status}${result.error ? ` (${result.error})` : ''}`;
  if (skipped)
    return `${at(skipped)}: the recorded ${skipped.name ?? 'model'} call was never made; the replay ${ended}`;
  const recorded = cassette.ending('');
  if (!recorded || (recorded.status === result.status && recorded.text === result.text)) return undefined;
  return `${at({ position: '' })}: the recording ended as ${recorded.status}, and the replay ${ended}`;
}

const started = z.looseObject({
  workflowExecutionStartedEventAttributes: z.looseObject({ workflowId: z.string().optional() }),
});
const historySchema = z.looseObject({ events: z.tuple([started], z.unknown()) });
const exportSchema = z.object({
  version: z.literal(HISTORIES_VERSION, `this release reads version ${HISTORIES_VERSION} only`),
  histories: z.array(z.object({ workflowId: z.string(), history: historySchema })).min(1),
});

interface HistoryVerdict {
  workflowId: string;
  /** Why today's workflow code could not go on with this run. */
  error?: string;
}

/** Replays what `export --history` wrote, or one history as the Temporal UI or CLI saves it. It needs no server. */
export async function replayHistories(
  saved: object,
  plugins: Pick<CyberineConfig, 'dataConverter' | 'interceptors'> = {},
): Promise<HistoryVerdict[]> {
  installRuntime({ logLevel: 'ERROR' });
  const verdicts: HistoryVerdict[] = [];
  const replays = Worker.runReplayHistories(await workflowOptions(plugins), historiesIn(saved));
  for await (const { workflowId, error } of replays) verdicts.push({ workflowId, error: error && errorMessage(error) });
  return verdicts;
}

function historiesIn(saved: object) {
  if ('histories' in saved) return parse(exportSchema, saved, 'The exported histories are damaged').histories;
  const history = parse(historySchema, saved, 'This is neither a cassette nor a Temporal history');
  // A child's id is made from its parent's, so a replay needs the real one.
  return [{ workflowId: history.events[0].workflowExecutionStartedEventAttributes.workflowId ?? 'unknown', history }];
}
