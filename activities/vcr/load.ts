import { readFile } from 'node:fs/promises';
import { z } from 'zod';
import { CASSETTE_VERSION, type CassetteHeader, type CassetteLine } from '../../client/history/cassette-format';
import type { Message, NativeReply, UserMessage } from '../../workflows/contract/messages';
import { errorMessage } from '../../workflows/support/text';
import { budgetSchema, parse } from '../support/schemas';
import { Cassette } from './cassette';

const count = z.int().nonnegative();
const object = z.record(z.string(), z.unknown());
const tokens = { inputTokens: count, outputTokens: count, cacheReadTokens: count, cacheWriteTokens: count };
const usage = z.object({ ...tokens, costUsd: z.number().optional() }).optional();
const image = z.object({ mediaType: z.string(), data: z.base64() });
const keyed = { position: z.string(), key: z.string(), seq: count };
const message = <Type>() =>
  z.custom<Type>((value) => z.object({ role: z.string(), content: z.string() }).safeParse(value).success);

const headerSchema: z.ZodType<CassetteHeader> = z.object({
  type: z.literal('cassette'),
  version: z.literal(CASSETTE_VERSION, `this release reads version ${CASSETTE_VERSION} only`),
  run: z
    .object({
      agent: z.string(),
      input: z.object({
        task: z.string(),
        maxToolRounds: count.optional(),
        budget: budgetSchema.optional(),
        outputSchema: object.optional(),
      }),
      inherited: z.array(message<Message>()),
      interjections: z.record(z.string(), z.array(message<UserMessage>())),
    })
    .optional(),
});

const lineSchema: z.ZodType<Exclude<CassetteLine, CassetteHeader>> = z.discriminatedUnion('type', [
  z
    .object({
      type: z.literal('model'),
      ...keyed,
      agent: z.string(),
      turn: count,
      setup: z
        .object({
          model: z.string(),
          system: z.string().optional(),
          tools: z.array(z.object({ name: z.string(), description: z.string(), parameters: object })),
          maxTokens: count.optional(),
          ownWords: z.object({ userPrompt: count.optional(), tools: z.record(z.string(), z.boolean()) }).optional(),
        })
        .optional(),
      contextWindow: count.optional(),
      notes: z.array(z.string()).optional(),
      notices: z.array(z.string()).optional(),
      reply: z
        .object({
          content: z.string(),
          toolCalls: z.array(z.looseObject({ id: z.string(), name: z.string(), arguments: z.string() })),
          reasoning: object.optional(),
          native: z.custom<NativeReply>((value) => object.safeParse(value).success).optional(),
          botched: z.boolean().optional(),
          cut: z.boolean().optional(),
          droppedCalls: count.optional(),
          usage,
        })
        .optional(),
      error: z.object({ fault: z.enum(['overflow', 'permanent']), message: z.string(), usage }).optional(),
    })
    .refine(({ reply, error }) => reply ?? error, 'It has neither a reply nor an error'),
  z.object({
    type: z.literal('tool'),
    ...keyed,
    name: z.string(),
    input: z.unknown(),
    result: z.object({ content: z.string(), isError: z.boolean(), images: z.array(image).optional() }).optional(),
    final: z
      .object({ callId: z.string(), delegated: z.object({ rewritten: object.optional() }).optional() })
      .optional(),
  }),
  z.object({
    type: z.literal('end'),
    position: z.string(),
    status: z.enum(['completed', 'round_limit', 'budget_exceeded', 'truncated', 'failed', 'cancelled', 'terminated']),
    error: z.string().optional(),
    text: z.string(),
  }),
]);

/** A last line that was cut off in mid-write is left out. Any other damage is an error that names its line. */
export async function loadCassette(path: string): Promise<Cassette> {
  // Not strict about the encoding, since a torn line may end inside a character.
  const lines = new TextDecoder()
    .decode(await readFile(path))
    .trimEnd()
    .split('\n');
  const [first, ...rest] = lines.flatMap((text, index) => {
    const where = `${path}, line ${index + 1}`;
    try {
      return text.trim() ? { where, value: JSON.parse(text) as unknown } : [];
    } catch (error) {
      if (index > 0 && index === lines.length - 1) return [];
      throw new Error(`${where} is not UTF-8 JSON: ${errorMessage(error)}`, { cause: error });
    }
  });
  const header = parse(headerSchema, first?.value, `${first?.where ?? path} is not the header of a cassette`);
  return new Cassette(
    header,
    rest.map(({ where, value }) => parse(lineSchema, value, `${where} is damaged`)),
  );
}
