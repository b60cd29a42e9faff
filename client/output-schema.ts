import type * as Zod from 'zod';
import { isZodSchema, outputSchemaProblem } from '../workflows/contract/output-schema';

/** A schema of zod 4 becomes the JSON Schema of what it accepts. Anything else must be a JSON Schema already. */
export function toJsonSchema<Schema>(schema: Schema): Schema | object {
  if (isZodSchema(schema)) {
    // eslint-disable-next-line @typescript-eslint/no-require-imports -- zod is slow to load, and most callers need none
    const { toJSONSchema } = require('zod') as typeof Zod;
    return toJSONSchema(schema as unknown as Zod.ZodType, { io: 'input' });
  }
  const problem = outputSchemaProblem(schema);
  if (problem) throw new Error(problem);
  return schema;
}
