import { randomBytes } from 'node:crypto';
import { type Client, WorkflowExecutionAlreadyStartedError, type WorkflowExecutionInfo } from '@temporalio/client';
import { uiText } from '../workflows/contract/labels';
import { taskProblem } from '../workflows/contract/limits';
import type { RunInput, RunResult } from '../workflows/contract/run';
import type { Usage } from '../workflows/contract/usage';
import { AgentRun } from './agent-run';
import { journal } from './history/journal';
import type { RunReport } from './history/report';
import { RunNotFoundError } from './service-errors';

export const DEFAULT_TASK_QUEUE = 'cyberine';

/** A run that brings its own worker has a queue of its own under the shared one. */
export const ownQueue = (sharedQueue: string, name: string) => `${sharedQueue}.run.${name}`;

export const newRunId = () => `run-${randomBytes(5).toString('hex')}`;

export interface RunSummary {
  id: string;
  agent: string;
  status: RunReport['status'];
  task: string;
  startedAt: string;
  /** Once the run has ended. */
  usage?: Usage;
}

export class AgentClient {
  private readonly taskQueue: string;

  constructor(
    private readonly client: Client,
    { taskQueue = DEFAULT_TASK_QUEUE }: { taskQueue?: string } = {},
  ) {
    this.taskQueue = taskQueue;
  }

  /** An `id` is used once: starting it again throws, so a retried start cannot do the work twice. */
  async start(agentId: string, input: RunInput, { id = newRunId() }: { id?: string } = {}): Promise<AgentRun> {
    const problem = taskProblem(input) ?? credentialProblem(input);
    if (problem) throw new Error(problem);
    try {
      await this.client.workflow.start<(input: RunInput) => Promise<RunResult>>(agentId, {
        workflowId: id,
        taskQueue: this.taskQueue,
        args: [input],
        staticSummary: uiText(input.task.trim() || `fork of ${input.from?.id ?? ''}`),
        workflowIdReusePolicy: 'REJECT_DUPLICATE',
      });
    } catch (error) {
      if (!(error instanceof WorkflowExecutionAlreadyStartedError)) throw error;
      throw new Error(`A run with the id "${id}" exists already. Attach to it, or choose another id.`, {
        cause: error,
      });
    }
    return this.attach(id);
  }

  attach(id: string): AgentRun {
    return new AgentRun(this.client, id);
  }

  /** The roots on this task queue: those that are running, then the most recent. */
  async list({ limit = 20 }: { limit?: number } = {}): Promise<RunSummary[]> {
    const quote = (text: string) => `'${text.replace(/['\\]/g, '\\$&')}'`;
    const queues = `TaskQueue = ${quote(this.taskQueue)} OR TaskQueue STARTS_WITH ${quote(ownQueue(this.taskQueue, ''))}`;
    const runs: RunSummary[] = [];
    for await (const info of this.client.workflow.list({
      query: `(${queues}) AND ExecutionStatus != 'ContinuedAsNew'`,
    })) {
      if (runs.length >= limit) break;
      // A run that was reset is listed twice by Temporal.
      if (info.parentExecution || runs.some(({ id }) => id === info.workflowId)) continue;
      try {
        runs.push(await this.summarise(info));
      } catch (error) {
        // The list of workflows lags behind their deletion.
        if (!(error instanceof RunNotFoundError)) throw error;
      }
    }
    return runs;
  }

  private async summarise({ workflowId: id, type, status, startTime }: WorkflowExecutionInfo): Promise<RunSummary> {
    const first = await journal(this.client, { id }).next();
    const started = !first.done && first.value.kind === 'started' ? first.value : undefined;
    const startedAt = (started?.at ?? startTime).toISOString();
    const summary = { id, agent: type, task: started?.input.task ?? '', startedAt };
    if (status.name === 'RUNNING') return { ...summary, status: 'running' };
    // Of a terminated run, `result` would wait for children that may have no worker left to end them.
    const run = this.attach(id);
    const ended = await (status.name === 'COMPLETED' ? run.result() : run.report());
    return { ...summary, status: ended.status, usage: ended.usage };
  }
}

/** The worker refuses such a URL too, but by then history has it. */
function credentialProblem({ workspace }: RunInput): string | undefined {
  const url = workspace && 'repo' in workspace ? URL.parse(workspace.repo) : null;
  if (!url?.host || !(url.password || url.search || url.hash || (url.username && url.protocol !== 'ssh:'))) return;
  return "The repo URL holds credentials or a query, which would stay in history. Give them to the worker's git instead.";
}
