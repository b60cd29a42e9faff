// The tools with which an agent ends its run: with a typed result, or as blocked.
import { createRequire } from 'node:module';
import type { Ajv, ErrorObject } from 'ajv';
import type { FormatsPlugin } from 'ajv-formats';
import { LRUCache } from 'lru-cache';
import { z } from 'zod';
import { BLOCKED_TOOL, RESULT_TOOL } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { errorMessage } from '../../workflows/support/text';
import { defineTool, type Tool } from './tool';

type JsonSchema = Record<string, unknown>;

// It is part of a tool of the user's, so a change to it makes cassettes diverge.
const DESCRIPTION = 'Give the result of your task. Call it once, when all the work is done: it ends your run.';
const AFTER_FAILED_EDIT = 'The result is not taken, because an edit before it in this turn failed. Mend that first.';

export const reportBlocked: Tool = defineTool({
  name: BLOCKED_TOOL,
  description:
    'Give up, or ask the user a question that you cannot go on without. It ends your run: nothing is checked or ' +
    'published, your work is kept, and the user can answer.',
  schema: z.object({
    reason: z.string().regex(/\S/, 'must not be empty').describe('What stops you, and what you need from the user.'),
  }),
  readOnly: true,
  resultIn: ({ reason }) => reason.trim(),
  execute: () => 'The reason is taken.',
});

/** Compiling a schema takes milliseconds, and every turn needs its tool. */
const tools = new LRUCache<string, Tool>({ max: 200 });

/** A JSON Schema that a result can be held to. */
export const outputSchemaSchema = z.record(z.string(), z.unknown()).superRefine((schema, context) => {
  try {
    resultTool(schema, false);
  } catch (error) {
    context.addIssue(errorMessage(error));
  }
});

/** The tool through which an agent with this `outputSchema` answers. Throws if that is no usable schema. */
export function resultTool(schema: JsonSchema, isChild: boolean): Tool {
  const text = JSON.stringify(schema);
  if (text.length > LIMITS.outputSchema)
    throw new Error(`It has ${text.length} characters; the limit is ${LIMITS.outputSchema}`);
  const key = `${String(isChild)}${text}`;
  const tool = tools.get(key) ?? create(schema, isChild ? LIMITS.subagentAnswer : Infinity);
  tools.set(key, tool);
  return tool;
}

function create(schema: JsonSchema, maxLength: number): Tool<JsonSchema> {
  const validate = compile(schema);
  // A tool's arguments are always an object, so any other result goes under a name.
  const isObject = schema.type === 'object';
  const { $defs, definitions, $schema, $id, ...inner } = schema;
  const resultIn = (input: JsonSchema) => (isObject ? input : input.result);
  return {
    name: RESULT_TOOL,
    description: DESCRIPTION,
    jsonSchema: isObject
      ? schema
      : { type: 'object', properties: { result: inner }, required: ['result'], $defs, definitions },
    schema: z.record(z.string(), z.unknown()).superRefine((input, context) => {
      const value = resultIn(input);
      if (value === undefined) return context.addIssue('result: it is missing');
      if (JSON.stringify(value).length > maxLength)
        context.addIssue(`The result is limited to ${maxLength} characters`);
      if (!validate(value)) for (const error of validate.errors?.slice(0, 20) ?? []) context.addIssue(describe(error));
    }),
    readOnly: true,
    resultIn,
    execute: (_input, { notToRun }) =>
      notToRun ? { content: AFTER_FAILED_EDIT, isError: true } : 'The result is taken.',
  };
}

function compile({ $schema: dialect, $async, ...schema }: JsonSchema) {
  const name = typeof dialect === 'string' ? dialect : '';
  const edition = /draft-0[67]/.test(name) ? 'ajv' : name.includes('2019-09') ? '2019' : '2020';
  // Ajv is slow to load, and most workers never meet an outputSchema.
  const load = createRequire(__filename);
  const Validator = load(`ajv/dist/${edition}.js`) as typeof Ajv;
  const addFormats = load('ajv-formats') as FormatsPlugin;
  return addFormats(new Validator({ strict: false, allErrors: true, logger: false })).compile(schema);
}

function describe({ instancePath, message = 'is not valid', params }: ErrorObject): string {
  const detail: unknown = params.additionalProperty ?? params.allowedValues ?? params.allowedValue;
  return `${instancePath || 'the result'} ${message}${detail === undefined ? '' : `: ${JSON.stringify(detail)}`}`;
}
