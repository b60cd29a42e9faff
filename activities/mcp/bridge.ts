import { createHash } from 'node:crypto';
import stringify from 'safe-stable-stringify';
import { z } from 'zod';
import { clip, errorMessage } from '../../workflows/support/text';
import { parseJson } from '../support/json';
import { scrub, scrubJson } from '../support/secrets';
import type { ToolOutput } from '../tools/tool';
import { AnswerLost, NotSent } from './connection';
import type { Instructions, McpTool } from './instructions';
import type { Session } from './session';
import type { ListedTool } from './tool-listing';

const DEFAULT_TIMEOUT_MS = 60 * 60_000;
const MAX_DESCRIPTION = 8000;

interface ToolHost {
  name: string;
  trusted: boolean;
  timeoutMs?: number;
  instructions?: Instructions;
  withSession: <T>(use: (session: Session) => Promise<T>, signal: AbortSignal) => Promise<T>;
}

/** Makes an ordinary tool of a server's tool. It stays usable when the server reconnects. */
export function bridgeTool(name: string, { definition, schema }: ListedTool, host: ToolHost): McpTool {
  const readOnly = host.trusted && definition.annotations.readOnlyHint === true;
  const idempotent = host.trusted && definition.annotations.idempotentHint === true;
  const timeout = host.timeoutMs ?? DEFAULT_TIMEOUT_MS;
  const output = (text: string, isError: boolean) => ({ content: scrub(text, host.name), isError });

  async function execute(input: Record<string, unknown>, { signal }: { signal: AbortSignal }): Promise<ToolOutput> {
    const request = { method: 'tools/call', params: { name: definition.name, arguments: input } } as const;
    let failure: string | undefined;
    for (let attempts = readOnly || idempotent ? 2 : 1; attempts > 0; attempts--) {
      try {
        const call = (session: Session) => session.request(request, { signal, timeout, tool: definition });
        const result = await host.withSession(call, signal);
        const images = resultImages(result);
        return { ...output(resultText(result), result.isError === true), ...(images.length > 0 && { images }) };
      } catch (error) {
        signal.throwIfAborted();
        if (error instanceof NotSent) return output(failure ?? `The call was not sent. ${error.message}`, true);
        if (!(error instanceof AnswerLost)) return output(errorMessage(error), true);
        failure =
          `The MCP server "${host.name}" was lost during the call, so its outcome is unknown. ` +
          `Check whether it took effect before you repeat it. ${error.message}`;
      }
    }
    return output(failure ?? '', true);
  }

  return {
    name,
    description: clip(scrub(definition.description, host.name), MAX_DESCRIPTION) || definition.name,
    schema,
    jsonSchema: scrubJson({ properties: {}, ...definition.inputSchema }, host.name),
    readOnly,
    idempotent,
    timeoutMs: timeout,
    instructions: host.instructions,
    execute,
  };
}

const MAX_NAME = 64;
const MAX_SERVER_NAME = 32;

/** `mcp__server__`. No server's prefix starts with another's, so tools of different servers cannot clash. */
export function toolPrefix(server: string, allServers: string[]): string {
  const spell = (name: string) => legal(name).replace(/_+/g, '_').replace(/_$/, '');
  return `mcp__${unique(server, allServers, spell, MAX_SERVER_NAME)}__`;
}

export function toolName(prefix: string, tool: string, allTools: string[]): string {
  return prefix + unique(tool, allTools, legal, MAX_NAME - prefix.length);
}

function legal(name: string): string {
  return name.replace(/[^A-Za-z0-9_-]/g, '_');
}

/** A name that needs no change is kept. One that is too long, or that changes into another's, ends in a hash. */
function unique(name: string, all: string[], spell: (name: string) => string, limit: number): string {
  const spelled = spell(name);
  const clashes = spelled !== name && all.some((other) => other !== name && spell(other) === spelled);
  if (spelled && spelled.length <= limit && !clashes) return spelled;
  const hash = createHash('sha256').update(name).digest('hex').slice(0, 8);
  return `${spelled.slice(0, limit - hash.length - 1)}-${hash}`;
}

const text = z.string().optional().catch(undefined);
const payloadSchema = z.object({ text, data: text, blob: text, mimeType: text, uri: text });
const blockSchema = payloadSchema.extend({ type: text, resource: payloadSchema.optional().catch(undefined) }).catch({});

type Block = z.output<typeof blockSchema>;

/** What a model is to read of a tool's result. Binary data becomes a short note. */
export function resultText({ content, structuredContent }: Record<string, unknown>): string {
  const blocks = blocksOf(content);
  const parts = blocks.map(blockText).filter(Boolean);
  if (structuredContent != null && !isRepeated(structuredContent, content, blocks)) {
    const binaries = blocks.map(binaryOf).filter((binary) => binary !== undefined && binary !== '');
    const isBinary = (value: string) => binaries.includes(value.replace(/^data:[^,]*,/, ''));
    const withoutBinary = (_key: string, value: unknown) =>
      typeof value === 'string' && isBinary(value) ? '[the data above]' : value;
    parts.push(JSON.stringify(structuredContent, withoutBinary));
  }
  return parts.join('\n') || '(no output)';
}

/** The images of a result that a model can be shown. */
function resultImages({ content }: Record<string, unknown>): Uint8Array[] {
  return blocksOf(content)
    .filter(isImage)
    .map((block) => Buffer.from(binaryOf(block) ?? '', 'base64'));
}

function blocksOf(content: unknown): Block[] {
  return [content ?? []].flat().map((block) => blockSchema.parse(typeof block === 'string' ? { text: block } : block));
}

function binaryOf(block: Block): string | undefined {
  const { data, blob } = block.resource ?? block;
  return data ?? blob;
}

function isImage(block: Block): boolean {
  const { mimeType = '' } = block.resource ?? block;
  return Boolean(binaryOf(block)) && /^image\/(png|jpe?g|gif|webp)\b/i.test(mimeType);
}

function blockText(block: Block): string {
  const { text, mimeType, uri } = block.resource ?? block;
  if (text !== undefined) return uri === undefined ? text : `[resource: ${uri}]\n${text}`;
  const binary = binaryOf(block);
  const size = binary === undefined ? undefined : `${Buffer.byteLength(binary, 'base64')} bytes`;
  const address = uri?.startsWith('data:') ? undefined : uri;
  const facts = [address, mimeType, size, size && !isImage(block) && 'not shown'].filter(Boolean);
  return `[${block.type ?? 'content'}: ${facts.join(', ') || 'not shown'}]`;
}

/**
 * Whether the text already shows the structured `data`. Servers repeat it as JSON, whole or in a block for each item,
 * and their SDKs wrap a bare value in an object.
 */
function isRepeated(data: unknown, content: unknown, blocks: Block[]): boolean {
  const texts = blocks.map((block) => (block.resource ?? block).text ?? binaryOf(block) ?? '');
  const values = texts.map(jsonIn);
  const shown = new Set([content, texts, values, ...texts, ...values].map((value) => stringify(value)));
  const inner = typeof data === 'object' ? Object.values(data ?? {}) : [];
  return shown.has(stringify(data)) || (blocks.length > 0 && inner.length === 1 && shown.has(stringify(inner[0])));
}

/** The JSON that a text is, or that it holds among other words. */
function jsonIn(text: string): unknown {
  const whole = parseJson(text);
  return whole === undefined ? (parseJson(text.slice(text.indexOf('{'), text.lastIndexOf('}') + 1)) ?? text) : whole;
}
