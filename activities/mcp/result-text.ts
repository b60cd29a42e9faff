import { z } from 'zod';

const text = z.string().optional().catch(undefined);
const payloadSchema = z.object({ text, data: text, blob: text, mimeType: text, uri: text });
const blockSchema = payloadSchema.extend({ type: text, resource: payloadSchema.optional().catch(undefined) }).catch({});

/** What a model is to read of a tool's result. Binary data becomes a short note. */
export function resultText({ content, structuredContent }: Record<string, unknown>): string {
  const blocks = [content ?? []]
    .flat()
    .map((block) => blockSchema.parse(typeof block === 'string' ? { text: block } : block));
  const parts = blocks.map(blockText).filter(Boolean);
  // Text blocks repeat the structured content, and beside binary blocks it tends to repeat their data.
  const covered = blocks.some((block) => [block, block.resource].some((it) => it?.text ?? it?.data ?? it?.blob));
  if (structuredContent != null && !covered) parts.push(JSON.stringify(structuredContent));
  return parts.join('\n') || '(no output)';
}

function blockText(block: z.output<typeof blockSchema>): string {
  const { text, data, blob, mimeType, uri } = block.resource ?? block;
  if (text !== undefined) return uri === undefined ? text : `[resource: ${uri}]\n${text}`;
  const binary = data ?? blob;
  const size = binary === undefined ? undefined : `${Buffer.byteLength(binary, 'base64')} bytes, not shown`;
  const address = uri?.startsWith('data:') ? undefined : uri;
  return `[${block.type ?? 'content'}: ${[address, mimeType, size].filter(Boolean).join(', ') || 'not shown'}]`;
}
