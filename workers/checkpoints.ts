import type { Client } from '@temporalio/client';
import { pruneCheckpoints } from '../activities/workspaces/prune';
import { diffCheckpoints } from '../activities/workspaces/publish';
import { firstRunIdOf } from '../client/history/fetch';
import { readTree } from '../client/history/report';
import { unlessGone } from '../client/support/service-errors';
import { TICKET_MEMO, type TicketMemo } from '../workflows/contract/ticket';
import { treeKeyOf } from '../workflows/contract/tree';
import { configuredRemote, cyberineHome, defaultRemote } from './config/environment';

/** A run's work so far, as a patch from `base` to `commit`. */
export async function diffRun(client: Client, id: string): Promise<{ base: string; commit: string; patch: Buffer }> {
  const { report, ledger } = await readTree(client, { id });
  const { terms } = ledger;
  if (terms?.workspace.kind !== 'checkout' || !terms.checkpointSource || !report.checkpoint) {
    throw new Error(`"${id}" has no checkpoints. A run in a folder leaves its changes there, for "git diff" to show.`);
  }
  const range = { base: terms.workspace.base, commit: report.checkpoint };
  const remote = configuredRemote() ?? terms.checkpointSource.remote;
  return { ...range, patch: await diffCheckpoints({ remote, key: treeKeyOf(terms), ...range }) };
}

/** Deletes the checkpoints of runs that have ended and whose newest is older than that. Returns their run keys. */
export async function pruneRuns(client: Client, olderThanMs: number): Promise<string[]> {
  const remote = configuredRemote() ?? defaultRemote(cyberineHome());
  return pruneCheckpoints({ remote, olderThanMs, keep: await keysOfOpenRuns(client) });
}

async function keysOfOpenRuns(client: Client): Promise<Set<string>> {
  const keys = new Set<string>();
  for await (const { workflowId } of client.workflow.list({ query: "ExecutionStatus = 'Running'" })) {
    // The list of workflows lags behind their deletion.
    const run = await client.workflow.getHandle(workflowId).describe().catch(unlessGone);
    if (run) keys.add(firstRunIdOf(run));
    const { leftover } = (run?.memo?.[TICKET_MEMO] ?? {}) as Partial<TicketMemo>;
    if (leftover) keys.add(leftover.key);
  }
  return keys;
}
