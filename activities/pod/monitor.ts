import type { Client, WorkflowExecutionDescription } from '@temporalio/client';
import type { MetricMeter } from '@temporalio/common';
import { LRUCache } from 'lru-cache';
import { firstRunIdOf } from '../../client/history/fetch';
import { EXECUTION_STATUSES, isSubagent, onQueue } from '../../client/history/listing';
import { ATTRIBUTES, memoOf } from '../../workflows/contract/listing';
import type { AgentEnding, TreeRef } from '../../workflows/contract/monitor';
import { count, RUN_DURATION } from '../support/metrics';
import type { Traces } from './traces';

type Execution = { workflowId: string; runId: string; workflowType: string };

const DEADLINE_MS = 2000;
const APPROVALS_RECHECK_MS = 10_000;

/** The counters of rare events, each with its label and all that label's values. */
const EVENTS = {
  runs: { status: Object.keys(EXECUTION_STATUSES).filter((status) => status !== 'running') },
  checks: { outcome: ['passed', 'failed'] },
  pull_requests: { event: ['opened', 'merged'] },
};

/** Turns what happens to runs into metrics and spans. It never fails or delays a run. */
export class Monitor {
  /** Temporal run ids. A workflow task may run twice, and a sweep may meet a run twice. */
  private readonly ended = new LRUCache<string, true>({ max: 10_000 });
  private readonly lookups = new Set<Promise<unknown>>();
  private approvalsTimer?: NodeJS.Timeout;

  constructor(
    private readonly client: Client,
    private readonly meter: MetricMeter,
    private readonly agentIds: string[],
    readonly traces?: Traces,
  ) {
    // Prometheus sees no increase in the first value of a series, so each starts at zero.
    for (const [name, labels] of Object.entries(EVENTS)) {
      const counter = meter.createCounter(`cyberine_${name}`);
      for (const [label, values] of Object.entries(labels))
        for (const value of values) for (const agent of agentIds) counter.add(0, { agent, [label]: value });
    }
  }

  count(name: keyof typeof EVENTS, agent: string, tags: Record<string, string>): void {
    count(name, agent, tags, 1, this.meter);
  }

  agentEnded({ workflowId, runId, workflowType }: Execution, ending: AgentEnding, endedAt = new Date()): void {
    if (this.ended.has(runId)) return;
    this.ended.set(runId, true);
    const { tree, status, hasOpened, startedAt } = ending;
    if (workflowId === tree.rootId) {
      // A caller may name any workflow type, and each value of a label costs memory for good.
      const agent = hasOpened || this.agentIds.includes(workflowType) ? workflowType : 'unknown';
      this.count('runs', agent, { status });
      const seconds = startedAt ? Math.max(0, (endedAt.getTime() - Date.parse(startedAt)) / 1000) : undefined;
      if (seconds !== undefined)
        this.meter.createHistogram(RUN_DURATION.name, 'float').record(seconds, { agent, status });
    }
    const { traces } = this;
    if (!traces) return;
    const send = (start: Date) => traces.agent({ agentId: workflowType, workflowId }, ending, start, endedAt);
    if (startedAt) send(new Date(startedAt));
    else this.inBackground(() => this.firstStart(workflowId, runId).then(send, () => send(endedAt)));
  }

  /** A terminated workflow runs no code, so whoever finds it closed speaks for it. Without `tree`, only for a root. */
  foundClosed(run: WorkflowExecutionDescription, tree?: TreeRef): void {
    if (!['TERMINATED', 'TIMED_OUT'].includes(run.status.name) || (!tree && isSubagent({ ...run, raw: {} }))) return;
    const firstRunId = firstRunIdOf(run);
    tree ??= { key: firstRunId, rootId: run.workflowId };
    const ownStart = firstRunId === run.runId ? run.startTime.toISOString() : undefined;
    const { startedAt = ownStart, labels } = memoOf(run) ?? {};
    const ending = { tree, status: 'terminated', hasOpened: true, startedAt, labels } as const;
    this.agentEnded({ ...run, workflowType: run.type }, ending, run.closeTime);
  }

  /** For a subagent that has left no result. */
  lookAtChild(id: string, tree: TreeRef): void {
    if (this.traces) this.inBackground(async () => this.foundClosed(await this.describe(id), tree));
  }

  /** The server's count is right whichever pod took the answer, and after any restart. */
  watchApprovals(taskQueue: string): void {
    const gauge = this.meter.createGauge('cyberine_waiting_for_approval', 'int');
    const query = `${ATTRIBUTES.waitsForApproval.name} = true AND ExecutionStatus = 'Running' AND ${onQueue(taskQueue)}`;
    const recheck = () => this.inBackground(async () => gauge.set((await this.client.workflow.count(query)).count));
    recheck();
    this.approvalsTimer = setInterval(recheck, APPROVALS_RECHECK_MS);
  }

  async close(): Promise<void> {
    clearInterval(this.approvalsTimer);
    while (this.lookups.size > 0) await Promise.all(this.lookups);
  }

  private describe(id: string, runId?: string) {
    return this.client.workflow.getHandle(id, runId).describe();
  }

  private async firstStart(id: string, runId: string): Promise<Date> {
    return (await this.describe(id, firstRunIdOf(await this.describe(id, runId)))).startTime;
  }

  private inBackground(lookUp: () => Promise<void>): void {
    const done = () => this.lookups.delete(lookup);
    const lookup: Promise<boolean> = this.client.withDeadline(Date.now() + DEADLINE_MS, lookUp).then(done, done);
    this.lookups.add(lookup);
  }
}
