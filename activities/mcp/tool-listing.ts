import { AjvJsonSchemaValidator } from '@modelcontextprotocol/sdk/validation/ajv';
import { z } from 'zod';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { isObject } from '../support/json';

/** A run fails if its tool definitions do not fit in history, and one server must not be able to bring that about. */
const MAX_BYTES = 200_000;

const hint = z.boolean().optional().catch(undefined);
const toolSchema = z.object({
  name: z.string().min(1),
  description: z.string().catch(''),
  inputSchema: z.looseObject({ type: z.literal('object').default('object') }).prefault({}),
  annotations: z.object({ readOnlyHint: hint, idempotentHint: hint }).catch({}),
  execution: z.object({ taskSupport: z.string().optional() }).catch({}),
});

export interface ListedTool {
  definition: z.output<typeof toolSchema>;
  /** Passes valid input through unchanged. */
  schema: z.ZodType<Record<string, unknown>>;
}

export interface ToolListing {
  /** Sorted by name, each name once. */
  tools: ListedTool[];
  /** One line for each tool that cannot be used. */
  skipped: string[];
}

export function readToolListing(items: unknown[]): ToolListing {
  const validator = new AjvJsonSchemaValidator();
  const tools = new Map<string, ListedTool>();
  const skipped = new Set<string>();
  let room = MAX_BYTES;
  for (const item of items) {
    try {
      const definition = toolSchema.parse(item);
      if (definition.execution.taskSupport === 'required') throw new Error('it runs only as an MCP task');
      if (tools.has(definition.name)) continue;
      const size = Buffer.byteLength(JSON.stringify(definition));
      if (size > room) throw new Error(`a server's tool definitions may have ${MAX_BYTES} bytes together`);
      tools.set(definition.name, { definition, schema: compile(definition.inputSchema, validator) });
      room -= size;
    } catch (error) {
      const { name } = z.object({ name: z.string() }).catch({ name: '(no name)' }).parse(item);
      const fault = error instanceof z.ZodError ? z.prettifyError(error).replaceAll('✖', '') : errorMessage(error);
      skipped.add(oneLine(`${name}: ${fault}`, 300));
    }
  }
  const sorted = [...tools.values()].sort((a, b) => (a.definition.name < b.definition.name ? -1 : 1));
  return { tools: sorted, skipped: [...skipped] };
}

function compile(inputSchema: object, validator: AjvJsonSchemaValidator): ListedTool['schema'] {
  const validate = validator.getValidator(JSON.parse(JSON.stringify(inputSchema), loosen) as object);
  return z.record(z.string(), z.unknown()).superRefine((input, context) => {
    const { valid, errorMessage: message } = validate(input);
    if (!valid) context.addIssue({ code: 'custom', message });
  });
}

/**
 * Leaves to the server what depends on its language or on its draft of JSON Schema, so that input it would take is not
 * refused here. Ids go too: the validator would take two schemas with one id for the same.
 */
function loosen(_name: string, node: unknown): unknown {
  if (!isObject(node)) return node;
  const isLeftToServer = ([keyword, setting]: [string, unknown]) =>
    (typeof setting === 'string' && ['format', 'pattern', '$id', 'id'].includes(keyword)) ||
    (typeof setting === 'boolean' && ['exclusiveMinimum', 'exclusiveMaximum', 'required'].includes(keyword)) ||
    (keyword === 'nullable' && setting === true && node.type === undefined) ||
    (keyword === 'items' && Array.isArray(node.prefixItems));
  const entries = Object.entries(node).filter((entry) => !isLeftToServer(entry));
  // Without their patterns, several branches of a oneOf may match.
  return Object.fromEntries(entries.map(([keyword, setting]) => [keyword === 'oneOf' ? 'anyOf' : keyword, setting]));
}
