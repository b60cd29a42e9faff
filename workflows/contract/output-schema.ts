import type { RunResult } from './run';

/** What is needed of a schema of zod 4. Workflow code cannot import zod, so it uses the schema's standard interface. */
interface ZodSchema {
  '~standard': {
    validate(value: unknown): Validation | Promise<Validation>;
    /** Missing in zod/mini, and before zod 4.2. */
    jsonSchema?: { input(options: { target: string }): object };
  };
}

interface Validation {
  value?: unknown;
  issues?: readonly { message: string; path?: readonly unknown[] }[];
}

export const isZodSchema = (value: unknown): value is ZodSchema => '_zod' in Object(value);

/** Why this is no JSON Schema. A validator ignores unknown keywords, so a library's schema would let wrong values pass. */
export function outputSchemaProblem(schema: unknown): string | undefined {
  if (!holdsLibrarySchema(schema)) return undefined;
  return (
    'outputSchema is not a JSON Schema: it is, or holds, a schema of zod or of another library. Convert the whole of ' +
    'it first, as with z.toJSONSchema() of zod 4. With zod 3.25, import from "zod/v4".'
  );
}

function holdsLibrarySchema(value: unknown): boolean {
  if (typeof value !== 'object' || value === null) return typeof value === 'function';
  const { type, def, _def } = value as { type?: unknown; def?: { type?: unknown }; _def?: { typeName?: unknown } };
  // These marks survive JSON, which is how a schema arrives from a Schedule or a plain Temporal client.
  const isZod4 = typeof type === 'string' && def?.type === type;
  const isZod3 = typeof _def?.typeName === 'string';
  return isZod4 || isZod3 || Object.keys(value).includes('~standard') || Object.values(value).some(holdsLibrarySchema);
}

/** Applies what JSON Schema cannot say: a zod schema's defaults, transforms and refinements. */
export async function withTypedOutput<Output>(result: RunResult, schema?: object): Promise<RunResult<Output>> {
  if (!isZodSchema(schema) || result.output === undefined) return result as RunResult<Output>;
  const { value, issues } = await schema['~standard'].validate(result.output);
  if (!issues) return { ...result, output: value as Output };
  const reasons = issues.map(({ message, path }) => (path?.length ? `${path.join('.')}: ${message}` : message));
  return { ...result, output: undefined, error: `The output does not fit its schema: ${reasons.join('; ')}` };
}
