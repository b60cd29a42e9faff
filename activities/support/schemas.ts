import { z } from 'zod';

export const budgetSchema = z.strictObject({
  maxCostUsd: z.number().nonnegative().optional(),
  maxTotalTokens: z.int().nonnegative().optional(),
  maxSubagents: z.int().nonnegative().optional(),
});

/** Text that can be handed to a program. */
export const textSchema = (limit: number) =>
  z
    .string()
    .max(limit)
    .regex(/^[^\0]*$/, 'It cannot hold a NUL character');

/** One line for each problem, with the path to the value. */
export function describeIssues({ issues }: z.ZodError): string {
  const line = ({ path, message }: z.core.$ZodIssue) =>
    path.length > 0 ? `${z.core.toDotPath(path)}: ${message}` : message;
  return issues.map(line).join('\n');
}

/** Throws `<what>: <each problem>`. */
export function parse<Output>(schema: z.ZodType<Output>, value: unknown, what: string): Output {
  const parsed = schema.safeParse(value);
  if (parsed.success) return parsed.data;
  throw new Error(`${what}: ${describeIssues(parsed.error)}`);
}
