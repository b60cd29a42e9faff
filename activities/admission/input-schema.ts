import { z } from 'zod';
import { LIMITS } from '../../workflows/contract/limits';
import { settingsSchema } from '../job/repo-settings';
import { budgetSchema, textSchema } from '../support/schemas';
import { outputSchemaSchema } from '../tools/result-tool';

const name = z.string().min(1).max(4096);

export const commandSchema = textSchema(LIMITS.command);

/** A run's input without its task, which the workflow checks. */
export const runOptionsSchema = z.strictObject({
  workspace: z
    .strictObject({ dir: name, shared: z.boolean(), repo: name, ref: name, subdir: name })
    .partial()
    .refine(
      ({ dir, shared, repo, ref, subdir }) => (dir ? !repo && !ref && !subdir : repo && shared === undefined),
      'Give either { dir, shared? } or { repo, ref?, subdir? }',
    )
    .optional(),
  maxToolRounds: z.int().nonnegative().optional(),
  budget: budgetSchema.optional(),
  labels: z.record(z.string(), z.string()).optional(),
  from: z
    .strictObject({ id: name, turn: z.int().min(1).optional(), publishOnly: z.boolean().optional() })
    .refine(({ turn, publishOnly }) => !(turn && publishOnly), 'Give either turn or publishOnly')
    .optional(),
  ...settingsSchema.shape,
  review: z.union([z.boolean(), name]).optional(),
  publish: z
    .strictObject({
      branch: z.string().min(1).max(200),
      message: textSchema(20_000).regex(/\S/, 'It is empty'),
      pullRequest: z.union([
        z.boolean(),
        z.strictObject({ title: textSchema(240).regex(/\S/, 'It is empty'), draft: z.boolean() }).partial(),
      ]),
    })
    .partial()
    .optional(),
  outputSchema: outputSchemaSchema.optional(),
  ticket: z
    .object({
      mergeBase: z.literal(true),
      recap: z.string(),
      leftover: z.object({ key: name, base: name, start: name, checkpoint: name }),
    })
    .partial()
    .optional(),
});

export type RunOptions = z.infer<typeof runOptionsSchema>;
