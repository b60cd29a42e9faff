import { callDigest } from '../../client/support/digests';
import type { ToolOutcome } from '../../workflows/contract/activities';
import { parseArguments } from '../../workflows/contract/messages';
import { errorMessage } from '../../workflows/support/text';
import { argumentsOf, failed, finish, requestChild, submitted, toolMessage, validate } from '../pipeline/pipeline';
import type { Invocation } from '../pod/seam';
import type { Cassette } from './cassette';

type Recorded = NonNullable<ReturnType<Cassette['takeFinal']>>;

/** In a replay of history, hooks and people have had their say. Only a delegation's child really runs. */
export async function recall(cassette: Cassette, recorded: Recorded, invocation: Invocation): Promise<ToolOutcome> {
  const { caller, tool, call, resume, turn } = invocation;
  const { delegated, result = failed('The recorded run ended here.') } = recorded;
  if (!delegated || resume || !tool)
    return submitted(invocation, finish(invocation, toolMessage(call, result)), argumentsOf(invocation));
  try {
    const input = await validate(tool, delegated.rewritten ?? parseArguments(call) ?? {});
    return await requestChild(invocation, input, delegated.rewritten);
  } catch (error) {
    const difference = `${call.name} no longer starts its subagent: ${errorMessage(error)}`;
    const { position, agent } = caller;
    cassette.miss({ type: 'tool', position, key: callDigest(call), agent: agent.id, turn, difference });
    return finish(invocation, toolMessage(call, failed(error)));
  }
}
