import { workflowInfo } from '@temporalio/workflow';
import { describeResult } from './child-result';
import { type AgentStart, type ChildResult, treeKeyOf } from './contract/tree';
import { settleAll } from './support/concurrency';
import type { Run } from './run';
import type { PendingCall } from './tool-call';

export interface EndedChild {
  call: PendingCall;
  result: ChildResult;
}

/** To a pod, an isolated child and its descendants are a tree of their own. */
export function withOwnCheckout(handover: AgentStart): AgentStart {
  const { terms, isolated } = handover;
  if (!isolated) return handover;
  const { workflowId: ownerId, firstExecutionRunId: key } = workflowInfo();
  return { ...handover, terms: { ...terms, key, isolation: { treeKey: treeKeyOf(terms), ownerId } } };
}

/** Takes the work of isolated children into the parent's checkpoint, in the order asked, and answers their calls. */
export async function mergeChildren(run: Run, ended: EndedChild[]): Promise<void> {
  const children = ended.map(({ call: { ref }, result: { checkpoint, status } }) => ({
    ref,
    checkpoint,
    merge: status === 'completed',
  }));
  run.show("merging the subagents' work");
  const merged = await run.pod.callOrFail(
    'mergeChildren',
    { children },
    `merge the work of ${children.length} subagents`,
  );
  run.pod.placement.checkpoint = merged.checkpoint;
  await settleAll(
    ended.map(({ call, result }, index) => {
      const { report = '', conflicted = false } = merged.children[index] ?? {};
      return call.settle(`${describeResult(result)}\n\n[${report}]`, conflicted || result.status !== 'completed');
    }),
  );
}
