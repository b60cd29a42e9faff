import type { Readable } from 'node:stream';
import { ZodError } from 'zod';
import { digest } from '../../client/support/digests';
import { httpPost } from '../support/http';
import { isObject, type JsonObject, parseJson } from '../support/json';
import type { ReadReply, ReplyReader } from './apis/adapter';
import { type LlmContext, LlmError } from './llm';
import { connectionError, ProviderError } from './provider-errors';
import { gateFor, type Outcome } from './rate-gate';

const DEFAULT_STALL_TIMEOUT_MS = 290_000;
const HEADERS = { accept: 'application/json', 'content-type': 'application/json', 'user-agent': 'cyberine-loop' };
const MAX_ERROR_BYTES = 65_536;
const MAX_HELD = 16 * 2 ** 20;
/** Each token comes in some 300 bytes of JSON, so an honest reply is far larger on the wire than in memory. */
const MAX_RECEIVED = 16 * MAX_HELD;
const WAIT_FOR_END_MS = 250;
const SHOW_TEXT_EVERY_MS = 500;
const SHOW_TEXT_AT_GROWTH = 1.05;

interface HttpRequest {
  path: string;
  headers: Record<string, string>;
  body: JsonObject;
  /** Stands for the credential in `headers`, where that changes and its rate limits stay. */
  account?: string;
}

/**
 * Gives the function that sends one request through the rate gate of its key and model, and reads the reply.
 * Its `LlmError` carries whatever usage the provider had reported by then.
 */
export function createExchange(baseURL: string, stallTimeoutMs = DEFAULT_STALL_TIMEOUT_MS) {
  const endpoint = baseURL.replace(/\/+$/, '');
  const post = createPost(baseURL);

  return async (request: HttpRequest, reader: ReplyReader, context: LlmContext): Promise<ReadReply> => {
    const gate = gateFor(digest([endpoint, request.path, request.body.model, request.account ?? request.headers]));
    const pass = await gate.enter(context.signal);
    if (!pass) throw new LlmError('The call was cancelled before it was sent.', { fault: 'transient', unsent: true });
    const call = new AbortController();
    const stop = (message: string, stalled?: true) =>
      call.abort(new LlmError(message, { fault: 'transient', stalled }));
    const cancel = () => stop('The call was cancelled.');
    const stall = setTimeout(stop, stallTimeoutMs, `The provider sent nothing for ${stallTimeoutMs / 1000} s.`, true);
    context.signal.addEventListener('abort', cancel);
    if (context.signal.aborted) cancel();
    const show = throttle(context.onText);
    let outcome: Outcome = { kind: 'failed' };
    try {
      const response = await post(request, call.signal);
      gate.noteReply(pass, response.headers);
      stall.refresh();
      await readStream(response.body, reader, () => {
        stall.refresh();
        show(reader.text);
      });
      const reply = reader.finish();
      outcome = { kind: 'replied' };
      return { ...reply, ...(reader.usage && { usage: reader.usage }) };
    } catch (thrown) {
      const error: unknown = call.signal.aborted ? call.signal.reason : thrown;
      // Hanging up stops the provider from generating, and billing, the rest.
      call.abort();
      if (error instanceof ProviderError && error.rateLimited) {
        outcome = { kind: 'limited', retryAfterMs: error.failure.retryAfterMs };
      }
      if (error instanceof LlmError && reader.usage) error.failure.usage = reader.usage;
      throw error;
    } finally {
      clearTimeout(stall);
      context.signal.removeEventListener('abort', cancel);
      gate.leave(pass, outcome);
    }
  };
}

/** Gives the function that resolves once a response with a good status has begun, or else throws an `LlmError`. */
function createPost(baseURL: string) {
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- Loading takes 80 ms, which a replay is spared.
  const { OpenAI } = require('openai') as typeof import('openai');
  const { origin, pathname, searchParams } = new URL(baseURL);
  const client = new OpenAI({
    baseURL: origin + pathname,
    defaultQuery: Object.fromEntries(searchParams),
    apiKey: '-',
  });
  /** The package's headers stay out: they take credentials from OPENAI_* variables to whatever host is called. */
  async function build({ path, headers, body }: HttpRequest) {
    const { url, req } = await client.buildRequest({ method: 'post', path, body });
    return { url, headers: { ...HEADERS, ...headers }, body: Buffer.from(req.body as string) };
  }
  return async (request: HttpRequest, signal: AbortSignal) => {
    const { url, ...init } = await build(request);
    const parts: Uint8Array[] = [];
    let response;
    try {
      response = await httpPost(url, { ...init, signal });
      if (response.status < 300) return response;
      let size = 0;
      for await (const part of response.body as AsyncIterable<Uint8Array>) {
        parts.push(part);
        if ((size += part.length) > MAX_ERROR_BYTES) break;
      }
    } catch (error) {
      throw connectionError(error);
    }
    const text = Buffer.concat(parts).toString();
    throw new ProviderError(parseJson(text) ?? text, response);
  };
}

/**
 * Feeds a response's events to `reply`, calling `onProgress` whenever bytes arrive, keep-alive comments included.
 * The `openai` package's own iterator hides those comments, plain JSON bodies and the usage that comes with an error.
 */
export async function readStream(body: Readable, reply: ReplyReader, onProgress: () => void): Promise<void> {
  const chunks = body[Symbol.asyncIterator]() as AsyncIterator<Uint8Array, undefined>;
  const splitter = new EventSplitter();
  for (let received = 0, ended = false; !ended;) {
    const { value, done } = await chunks.next().catch((error: unknown) => Promise.reject(connectionError(error)));
    const events = splitter.push(value);
    const last = events.indexOf('[DONE]');
    for (const data of last < 0 ? events : events.slice(0, last)) addEvent(data, reply);
    received += value?.length ?? 0;
    if (reply.size + splitter.held > MAX_HELD || received > MAX_RECEIVED) {
      throw new LlmError('The reply passed 16 MB and was stopped. Set a token limit for this agent.', {
        fault: 'permanent',
      });
    }
    onProgress();
    ended = done || last >= 0 || reply.closed;
    if (ended && !done) await drain(body, chunks);
  }
  if (!splitter.stray || reply.stopReason !== undefined) return;
  const json = parseJson(splitter.stray);
  if (isObject(json) && readable(splitter.stray, () => reply.addWhole(json))) return;
  throw json !== undefined || reply.size > 0 ? new ProviderError(json ?? splitter.stray) : noStream(splitter.stray);
}

function addEvent(data: string, reply: ReplyReader): void {
  const json = parseJson(data);
  if (!isObject(json)) throw unreadable(data);
  if (json.object === 'error' || json.type === 'error') throw new ProviderError(json);
  readable(data, () => reply.add(json));
}

function readable<Value>(data: string, read: () => Value): Value {
  try {
    return read();
  } catch (error) {
    throw error instanceof ZodError ? unreadable(data) : error;
  }
}

const unreadable = (data: string) =>
  new LlmError(`The provider sent an unreadable event: ${data}`, { fault: 'transient' });

/** A web page means a wrong address, so that is permanent. Anything else may be a stream that broke at its start. */
function noStream(body: string): LlmError {
  const message = `The endpoint sent no event stream. Check the base URL, which usually ends in /v1. It sent: ${body}`;
  return new LlmError(message, { fault: /^\s*</.test(body) ? 'permanent' : 'transient' });
}

/** A connection is reused only once its body has ended, but a server that holds it open must not hold up the reply. */
async function drain(body: Readable, chunks: AsyncIterator<Uint8Array>): Promise<void> {
  const timer = setTimeout(() => body.destroy(), WAIT_FOR_END_MS);
  try {
    while (!(await chunks.next()).done);
  } catch {
    // The reply is already whole.
  } finally {
    clearTimeout(timer);
  }
}

/** Splits server-sent events, and keeps what is no event: an endpoint may answer 200 with plain JSON or a web page. */
class EventSplitter {
  stray = '';
  private readonly decoder = new TextDecoder();
  private line = '';
  private data = '';

  /** Characters that wait for the end of their line or event. */
  get held(): number {
    return this.line.length + this.data.length + this.stray.length;
  }

  /** The data of each event that these bytes complete. No bytes means the end of the body. */
  push(bytes?: Uint8Array): string[] {
    const lines = (bytes ? this.decoder.decode(bytes, { stream: true }) : '\n\n').split('\n');
    lines[0] = this.line + (lines[0] ?? '');
    this.line = lines.pop() ?? '';
    const events: string[] = [];
    for (const line of lines) {
      if (line.startsWith('data:')) this.data += `${line.slice('data:'.length)}\n`;
      else if (line.trim() === '') {
        events.push(this.data.trim());
        this.data = '';
      } else if (!/^(event|id|retry)?:/.test(line)) this.stray += `${line}\n`;
    }
    return events.filter(Boolean);
  }
}

/** Reading a text that has grown copies all of it, so a listener to every token would take quadratic time. */
function throttle(onText: (text: string) => void): (text: string) => void {
  let [shown, shownAt] = [0, 0];
  return (text) => {
    const due = text.length > shown * SHOW_TEXT_AT_GROWTH || Date.now() - shownAt > SHOW_TEXT_EVERY_MS;
    if (!due || text.length === shown) return;
    [shown, shownAt] = [text.length, Date.now()];
    onText(text);
  };
}
