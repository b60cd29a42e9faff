import { z } from 'zod';
import { memoize } from '../../client/memoize';
import type { CallLabel } from '../../workflows/contract/activities';
import type { ToolDefinition } from '../../workflows/contract/messages';
import { DEFAULT_TIMEOUT_MS, type Tool } from './tool';

/** What the model is shown of a tool. */
export const definitionOf = memoize(({ name, description, schema, jsonSchema }: Tool): ToolDefinition => {
  const { $schema, ...parameters } = jsonSchema ?? z.toJSONSchema(schema, { io: 'input', unrepresentable: 'any' });
  return { name, description, parameters };
});

/** A call of no known tool only ever gets an error, which is safe to give twice. */
export function labelOf(tool?: Tool): CallLabel {
  const timeoutMs = tool?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  if (!tool || tool.readOnly) return { effect: 'reads', repeatable: true, timeoutMs };
  if (tool.describeChild) return { effect: 'delegates', repeatable: true, timeoutMs };
  return { effect: 'writes', repeatable: tool.idempotent ?? false, timeoutMs };
}
