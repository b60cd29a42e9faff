import { parseArguments, type ToolCall } from '../../workflows/contract/messages';
import type { Caller } from '../pod/caller';
import { judge } from '../policy/permissions';

/** Whether a call will probably wait for an approval. It only words the call's summary: the pipeline decides. */
export async function foreseeRequest(caller: Caller, call: ToolCall, signal: AbortSignal): Promise<boolean> {
  const { lineage, workspace, position, tools } = caller;
  const ruleSets = lineage.map(({ permissions }) => permissions);
  const tool = tools.find(({ name }) => name === call.name);
  if (!tool || !ruleSets.flat().some(({ action }) => action === 'ask')) return false;
  const input = parseArguments(call);
  const context = {
    signal,
    workspace: workspace.path,
    confinement: workspace.confinement,
    position,
    idempotencyKey: '',
  };
  const subjects = async () =>
    (await tool.subjects?.(await tool.schema.parseAsync(input), context)) ?? [JSON.stringify(input)];
  return judge(ruleSets, tool.name, subjects).then(
    ({ action }) => action === 'ask',
    () => false,
  );
}
