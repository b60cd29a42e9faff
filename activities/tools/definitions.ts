import { z } from 'zod';
import type { CallLabel } from '../../workflows/contract/activities';
import type { ToolDefinition } from '../../workflows/contract/messages';
import { DEFAULT_TIMEOUT_MS, type Tool } from './tool';

const definitions = new WeakMap<Tool, ToolDefinition>();

/** What the model is shown of a tool. */
export function definitionOf(tool: Tool): ToolDefinition {
  let definition = definitions.get(tool);
  if (!definition) {
    const { $schema, ...parameters } =
      tool.jsonSchema ?? z.toJSONSchema(tool.schema, { io: 'input', unrepresentable: 'any' });
    definitions.set(tool, (definition = { name: tool.name, description: tool.description, parameters }));
  }
  return definition;
}

/** A call of no known tool only ever gets an error, which is safe to give twice. */
export function labelOf(tool?: Tool): CallLabel {
  const timeoutMs = tool?.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  if (!tool || tool.readOnly) return { effect: 'reads', repeatable: true, timeoutMs };
  if (tool.describeChild) return { effect: 'delegates', repeatable: true, timeoutMs };
  return { effect: 'writes', repeatable: tool.idempotent ?? false, timeoutMs };
}
