import { randomBytes } from 'node:crypto';
import { type Client, WorkflowExecutionAlreadyStartedError } from '@temporalio/client';
import type { ZodType } from 'zod';
import { ASKED_BY_MEMO } from '../workflows/contract/batch';
import { publisherId } from '../workflows/contract/job';
import { startProblem } from '../workflows/contract/limits';
import { runSummary } from '../workflows/contract/listing';
import { DEFAULT_TASK_QUEUE } from '../workflows/contract/names';
import type { PublishOptions, RunInput, RunResult } from '../workflows/contract/run';
import { TEND_MEMO, type TicketPlan } from '../workflows/contract/ticket';
import { AgentBatch, type BatchOptions, startBatch } from './agent-batch';
import { AgentRun, currentUser } from './agent-run';
import { AgentTicket, checkTendOptions, defaultsFrom, startTending, type TendOptions } from './agent-ticket';
import { type CostOptions, type CostReport, sumCosts } from './history/costs';
import { type ListOptions, listRuns, type RunSummary } from './history/listing';
import { findOrigin } from './history/origin';
import { findTicket, listTickets, type TicketReport } from './history/tickets';
import { toJsonSchema } from './output-schema';

export const newRunId = () => `run-${randomBytes(5).toString('hex')}`;

/** With a zod schema, the result's `output` has its type. */
type TypedInput<Output> = Omit<RunInput, 'outputSchema'> & { outputSchema?: ZodType<Output> | object };

export class AgentClient {
  private readonly taskQueue: string;

  constructor(
    private readonly client: Client,
    { taskQueue = DEFAULT_TASK_QUEUE }: { taskQueue?: string } = {},
  ) {
    this.taskQueue = taskQueue;
  }

  /**
   * An `id` is used once: starting it again throws, so a retried start cannot do the work twice.
   * With `tend`, the run hands its pull request to a ticket, whose budget includes the run's own cost.
   */
  async start<Output = unknown>(
    agentId: string,
    given: TypedInput<Output>,
    { id = newRunId(), tend }: { id?: string; tend?: Pick<TicketPlan, 'maxCostUsd' | 'pollSeconds'> } = {},
  ): Promise<AgentRun<Output>> {
    const input = given.outputSchema ? { ...given, outputSchema: toJsonSchema(given.outputSchema) } : given;
    const problem = startProblem(input);
    if (problem) throw new Error(problem);
    if (tend) checkTendOptions(tend);
    if (tend && !input.publish?.pullRequest) throw new Error('Only a run that opens a pull request can be tended.');
    const plan = tend && { ...tend, agent: agentId, defaults: await defaultsFrom(this.client, input) };
    const maxCostUsd = Math.min(input.budget?.maxCostUsd ?? Infinity, tend?.maxCostUsd ?? Infinity);
    try {
      await this.client.workflow.start<(input: RunInput) => Promise<RunResult>>(agentId, {
        workflowId: id,
        taskQueue: this.taskQueue,
        args: [tend ? { ...input, budget: { ...input.budget, maxCostUsd } } : input],
        memo: { [ASKED_BY_MEMO]: currentUser(), ...(plan && { [TEND_MEMO]: plan }) },
        staticSummary: runSummary(input),
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
      });
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      throw new Error(`A run with the id "${id}" exists already. Attach to it, or choose another id.`, {
        cause: error,
      });
    }
    return new AgentRun(this.client, id, given.outputSchema);
  }

  /** Starts a run that publishes the work of one that has ended, and calls no model. Its id is `ID.publish`. */
  async publish(id: string, publish: PublishOptions = {}): Promise<AgentRun> {
    const { agent = '', report } = await findOrigin(this.client, { id });
    const from = { id, publishOnly: true };
    const input = { task: `Publish the work of ${id}.`, from, publish, labels: report?.labels };
    for (let number = 1; ; number++) {
      try {
        return await this.start(agent, input, { id: publisherId(id, number) });
      } catch (error) {
        if (!((error as Error).cause instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      }
    }
  }

  attach(id: string): AgentRun {
    return new AgentRun(this.client, id);
  }

  /** Runs each task as a root of its own, in one durable workflow. It starts nothing unless every task is in order. */
  async startBatch(agentId: string, tasks: RunInput[], options: BatchOptions = {}): Promise<AgentBatch> {
    return startBatch(this.client, { taskQueue: this.taskQueue, agent: agentId, given: tasks }, options);
  }

  attachBatch(id: string): AgentBatch {
    return new AgentBatch(this.client, id);
  }

  /** Tends a repository's labelled issues, one issue or one pull request. A second call finds the first, and amends it. */
  tend(agentId: string, url: string, options: TendOptions): Promise<AgentTicket> {
    return startTending(this.client, { taskQueue: this.taskQueue, agent: agentId, url }, options);
  }

  /** By its id, by the address that it tends, or by that of the request that it has opened. */
  async findTicket(idOrUrl: string): Promise<AgentTicket | undefined> {
    const found = await findTicket(this.client, idOrUrl);
    return found && new AgentTicket(this.client, found.id);
  }

  /** The tickets and tenders on this task queue: those that are open, then the most recent. */
  tickets(options: ListOptions = {}): Promise<TicketReport[]> {
    return listTickets(this.client, this.taskQueue, options);
  }

  /** The roots on this task queue: those that are running, then the most recent. */
  list(options: ListOptions = {}): Promise<RunSummary[]> {
    return listRuns(this.client, this.taskQueue, options);
  }

  /** What the roots on this task queue have spent with their descendants, in groups. */
  costs(options: CostOptions = {}): Promise<CostReport> {
    return sumCosts(this.client, this.taskQueue, options);
  }
}
