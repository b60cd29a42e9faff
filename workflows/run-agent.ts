// The entry point `cyberine-loop/workflow`, which is bundled with a user's own workflows.
import { ApplicationFailure, type ChildWorkflowOptions, uuid4, workflowInfo } from '@temporalio/workflow';
import { startProblem } from './contract/limits';
import { runSummary } from './contract/listing';
import { DEFAULT_TASK_QUEUE } from './contract/names';
import { isZodSchema, outputSchemaProblem, withTypedOutput } from './contract/output-schema';
import type { RunInput, RunResult } from './contract/run';
import { publicPart } from './contract/tree';
import { runRoot } from './root-child';
import { errorMessage } from './support/text';

export type { Budget, RunInput, RunResult, RunStatus } from './contract/run';
export type { Usage } from './contract/usage';

/** Temporal's options for a child, less those that would make it more than one run or leave it without a result. */
export interface RunAgentOptions extends Omit<ChildWorkflowOptions, 'retry' | 'cronSchedule' | 'cancellationType'> {
  /** The run's id, as in `AgentClient.start`. Default: `workflowId`, or else a new one. */
  id?: string;
}

/**
 * Runs an agent as a child of the current workflow. Every ending resolves, with what was spent: look at `status`.
 * It throws only if no run was started. The default task queue is `cyberine`, not the caller's.
 */
export async function runAgent(agentId: string, given: RunInput, options: RunAgentOptions = {}): Promise<RunResult> {
  const input = { ...given, outputSchema: converted(given.outputSchema) };
  const problem = startProblem(input) ?? outputSchemaProblem(input.outputSchema);
  if (problem) throw ApplicationFailure.nonRetryable(problem);
  const { workflowId, id = workflowId ?? `run-${uuid4()}`, taskQueue = DEFAULT_TASK_QUEUE, ...more } = options;
  if (taskQueue === workflowInfo().taskQueue) {
    throw ApplicationFailure.nonRetryable(`Your workflows need another task queue than the agents' "${taskQueue}".`);
  }
  const result = await runRoot(agentId, input, {
    staticSummary: runSummary(input),
    ...more,
    workflowId: id,
    taskQueue,
  });
  return withTypedOutput(publicPart(result), given.outputSchema);
}

/** The JSON Schema of a zod schema that can convert itself. Anything else is given back as it is. */
function converted(schema?: object): object | undefined {
  if (!isZodSchema(schema)) return schema;
  try {
    return schema['~standard'].jsonSchema?.input({ target: 'draft-2020-12' }) ?? schema;
  } catch (error) {
    // Any other kind of error would fail the caller's workflow task, again and again.
    throw ApplicationFailure.nonRetryable(`outputSchema: ${errorMessage(error)}`);
  }
}
