import { Worker } from '@temporalio/worker';
import { z } from 'zod';
import { parse } from '../../activities/support/schemas';
import { HISTORIES_VERSION } from '../../client/history/journal';
import { errorMessage } from '../../workflows/support/text';
import type { CyberineConfig } from '../config/config';
import { installRuntime } from '../runtime';
import { workflowOptions } from '../workflow-bundle';

const started = z.looseObject({
  workflowExecutionStartedEventAttributes: z.looseObject({ workflowId: z.string().optional() }),
});
const historySchema = z.looseObject({ events: z.tuple([started], z.unknown()) });
const exportSchema = z.object({
  version: z.literal(HISTORIES_VERSION, `this release reads version ${HISTORIES_VERSION} only`),
  histories: z.array(z.object({ workflowId: z.string(), history: historySchema })).min(1),
});

export interface HistoryVerdict {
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
  for await (const { workflowId, error } of Worker.runReplayHistories(
    await workflowOptions(plugins),
    historiesIn(saved),
  )) {
    verdicts.push({ workflowId, error: error && errorMessage(error) });
  }
  return verdicts;
}

function historiesIn(saved: object) {
  if ('histories' in saved) return parse(exportSchema, saved, 'The exported histories are damaged').histories;
  const history = parse(historySchema, saved, 'This is neither a cassette nor a Temporal history');
  // A child's id is made from its parent's, so a replay needs the real one.
  return [{ workflowId: history.events[0].workflowExecutionStartedEventAttributes.workflowId ?? 'unknown', history }];
}
