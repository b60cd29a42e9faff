import { randomBytes } from 'node:crypto';
import { type Client, WorkflowExecutionAlreadyStartedError, type WorkflowExecutionInfo } from '@temporalio/client';
import { uiText } from '../workflows/contract/labels';
import { taskProblem } from '../workflows/contract/limits';
import type { RunInput, RunResult, RunStatus } from '../workflows/contract/run';
import type { Usage } from '../workflows/contract/usage';
import { AgentRun } from './agent-run';
import { linkJournal } from './history/journal';
import { RunNotFoundError } from './service-errors';

export const DEFAULT_TASK_QUEUE = 'cyberine';

/** A run that brings its own worker has a queue of its own under the shared one. */
export const ownQueue = (sharedQueue: string, name: string) => `${sharedQueue}.run.${name}`;

export const newRunId = () => `run-${randomBytes(5).toString('hex')}`;

export interface RunSummary {
  id: string;
  agent: string;
  status: RunStatus | 'running';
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
      if (info.parentExecution) continue;
      try {
        runs.push(await this.summarise(info));
      } catch (error) {
        // The list of workflows lags behind their deletion.
        if (!(error instanceof RunNotFoundError)) throw error;
      }
    }
    return runs;
  }

  private async summarise({
    workflowId: id,
    runId,
    type,
    status,
    startTime,
  }: WorkflowExecutionInfo): Promise<RunSummary> {
    const first = await linkJournal(this.client, { id, runId }).next();
    const task = !first.done && first.value.kind === 'started' ? first.value.input.task : '';
    const result = status.name === 'RUNNING' ? undefined : await this.attach(id).result();
    const startedAt = startTime.toISOString();
    return { id, agent: type, status: result?.status ?? 'running', task, startedAt, usage: result?.usage };
  }
}

/** The worker refuses such a URL too, but by then history has it. */
function credentialProblem({ workspace }: RunInput): string | undefined {
  const url = workspace && 'repo' in workspace ? URL.parse(workspace.repo) : null;
  if (!url?.password && !(url?.username && url.protocol.startsWith('http'))) return undefined;
  return "The repo URL holds credentials, which would stay in history. Give them to the worker's git instead.";
}
