import { APIError, OpenAI } from 'openai';
import type { ChatCompletionCreateParamsStreaming } from 'openai/resources/chat/completions';
import { LlmError } from '../llm';
import { connectionError, ProviderError } from './errors';
import { parseJson, type JsonObject } from './json';

const MAX_ERROR_BYTES = 65_536;
const LONGEST_TIMER_MS = 2 ** 31 - 1;

/** Resolves once a response with a good status has begun. Otherwise it throws an `LlmError`. */
export type Send = (body: JsonObject, signal: AbortSignal) => Promise<Response>;

export function createTransport(baseURL: string, apiKey: string | undefined): Send {
  const url = new URL(baseURL);
  // These replace the package's headers, which take credentials from OPENAI_* variables to whatever host is called.
  const headers = {
    accept: 'application/json',
    'content-type': 'application/json',
    'user-agent': 'cyberine-loop',
    ...(apiKey && { authorization: `Bearer ${apiKey}` }),
  };
  const client = new OpenAI({
    baseURL: url.origin + url.pathname,
    defaultQuery: Object.fromEntries(url.searchParams),
    apiKey: 'unused',
    maxRetries: 0,
    timeout: LONGEST_TIMER_MS,
    logLevel: 'off',
    fetch: async (input, init) => {
      const response = await fetch(input, { ...init, headers });
      return response.ok ? response : wrapErrorBody(response);
    },
  });

  return async (body, signal) => {
    if (/[^ -~]/.test(apiKey ?? '')) {
      const message = 'The API key holds a line break or a character outside ASCII. Copy it again.';
      throw new LlmError(message, { fault: 'permanent', unsent: true });
    }
    try {
      const params = body as unknown as ChatCompletionCreateParamsStreaming;
      return await client.chat.completions.create(params, { signal }).asResponse();
    } catch (error) {
      if (!(error instanceof APIError) || error.status === undefined) throw connectionError(error);
      const { status, headers, error: text } = error as { status: number; headers: Headers; error: string };
      throw new ProviderError(parseJson(text) ?? text, { status, headers });
    }
  };
}

/** The package reads an error's body without bound and keeps only its `error` key, so the text goes under that key. */
async function wrapErrorBody({ body, status, headers }: Response): Promise<Response> {
  const parts: Uint8Array[] = [];
  let size = 0;
  for await (const part of (body ?? []) as AsyncIterable<Uint8Array>) {
    parts.push(part);
    size += part.length;
    if (size > MAX_ERROR_BYTES) break;
  }
  return new Response(JSON.stringify({ error: Buffer.concat(parts).toString() }), { status, headers });
}
