import { digest } from '../../client/support/digests';
import { LIMITS } from '../../workflows/contract/limits';
import type { Api, NativeReply } from '../../workflows/contract/messages';
import { clip } from '../../workflows/support/text';
import type { JsonObject } from '../support/json';
import { addSecret, addUrl, scrub } from '../support/secrets';
import type { ApiAdapter, ReadReply, RequestBody } from './apis/adapter';
import { chatApi } from './apis/chat';
import { messagesApi } from './apis/messages';
import { responsesApi } from './apis/responses';
import { repair, withUsableReasoning } from './conversation';
import { createExchange } from './exchange';
import { type Llm, type LlmContext, LlmError, type LlmReply, type LlmRequest } from './llm';
import { LocalServer } from './local-server';
import { ProviderError } from './provider-errors';
import { imagesIn, tokensOfWords } from './sizes';
import { type Dialect, dialectOf, type Endpoint } from './vendors';

const ADAPTERS: Record<Api, ApiAdapter> = { chat: chatApi, responses: responsesApi, messages: messagesApi };

export interface HttpLlmOptions extends Endpoint {
  baseURL: string;
  /** With none, the request carries no credential. The environment is never a fallback. */
  apiKey?: string | (() => string | undefined);
  /** Tells apart two accounts at one base URL, which cannot read each other's reasoning. It is no secret. */
  account?: string;
  /** More fields for each request's body. A null removes a field that would be sent. */
  extraBody?: Record<string, unknown>;
  /** How long the endpoint may send nothing at all. */
  stallTimeoutMs?: number;
}

/** Streams from Chat Completions, Responses or Messages. Create it once: it holds the connections. */
export function createHttpLlm(options: HttpLlmOptions): Llm {
  const { baseURL, extraBody, reasoningEffort } = options;
  if (!/^https?:\/\//i.test(baseURL) || !URL.canParse(baseURL)) {
    throw new Error('The base URL must be an http:// or https:// address, such as http://localhost:11434/v1.');
  }
  addUrl(baseURL, baseURL);
  const readApiKey = () => addSecret(typeof options.apiKey === 'function' ? options.apiKey() : options.apiKey, baseURL);
  const { origin, pathname } = new URL(baseURL);
  const account = digest([origin, pathname.replace(/\/+$/, ''), options.account]);
  const exchange = createExchange(baseURL, options.stallTimeoutMs);
  const servers = new Map<string, LocalServer>();
  /** By model: what its endpoint has answered only without. */
  const learnt = new Map<string, Partial<Dialect>>();

  /**
   * Finds a form of the request that the endpoint takes, by leaving out what it refuses and the request can do without.
   * Such a refusal is free and immediate. The same request never goes twice: only the workflow decides to try again.
   */
  async function negotiate(request: LlmRequest, context: LlmContext, usual: Dialect): Promise<LlmReply> {
    let changes: Partial<Dialect> = {};
    for (let reasoningRefused = false; ;) {
      const dialect = { ...usual, ...changes };
      try {
        const reply = await send(request, context, dialect, reasoningRefused);
        learnt.set(request.model, { ...learnt.get(request.model), ...changes });
        return reply;
      } catch (error) {
        if (!(error instanceof ProviderError) || error.failure.usage) throw error;
        const dropsReasoning: boolean = error.remedy === 'dropReasoning' && !reasoningRefused;
        const change = dropsReasoning ? {} : changeFor(error.remedy, request, dialect);
        if (!change) throw error;
        changes = { ...changes, ...change };
        reasoningRefused ||= dropsReasoning || dialect.bindsReasoning;
      }
    }
  }

  async function send(request: LlmRequest, context: LlmContext, dialect: Dialect, refused: boolean): Promise<LlmReply> {
    const { model, system, tools, maxTokens } = request;
    const adapter = ADAPTERS[dialect.api];
    const author = { api: dialect.api, model, account };
    const { messages, mark } = withUsableReasoning(request, author, { bound: dialect.bindsReasoning, refused });
    const wire = {
      ...request,
      system: system?.toWellFormed(),
      messages: repair(messages, dialect),
      reasoningEffort,
      contextWindow: context.contextWindow,
      promptCacheKey: digest([context.agentId, context.position, messages[0]?.content]),
    };
    const body = withExtras(adapter.body(wire, dialect), tools.length > 0, extraBody);
    const headers = adapter.headers(checked(readApiKey()), dialect);
    try {
      const reply = await exchange({ path: adapter.path, headers, body }, adapter.reader(dialect, maxTokens), context);
      return marked(reply, mark);
    } catch (error) {
      if (!(error instanceof ProviderError) || error.remedy !== 'askAgain') throw error;
      return { content: '', toolCalls: [], botched: true, usage: error.failure.usage };
    }
  }

  async function checkNotCut(request: LlmRequest, { usage }: LlmReply): Promise<void> {
    if (!usage) return;
    const sent = Math.round(tokensOfWords(request, request.messages));
    const counted = usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;
    const window = await servers.get(request.model)?.cutTo(sent, counted);
    if (!window) return;
    const message = `The server cut a prompt of about ${sent} tokens to its window of ${window.tokens}.`;
    throw new LlmError(message, { fault: 'overflow', usage });
  }

  return {
    async complete(request, context) {
      const dialect = dialectOf(options, request.model);
      checkToolCount(request, dialect);
      try {
        const reply = await negotiate(request, context, { ...dialect, ...learnt.get(request.model) });
        await checkNotCut(request, reply);
        return reply;
      } catch (error) {
        if (!(error instanceof LlmError)) throw error;
        const unplaced = error.message.replaceAll(baseURL, '[base URL]').replaceAll(origin, '[base URL]');
        throw new LlmError(clip(scrub(unplaced, baseURL), LIMITS.errorText).toWellFormed(), error.failure);
      }
    },

    maxTools: (model) => dialectOf(options, model).maxTools,

    async servedWindow(model) {
      if (dialectOf(options, model).hosted) return undefined;
      const server = servers.get(model) ?? new LocalServer(baseURL, model, readApiKey);
      servers.set(model, server);
      return server.window();
    },
  };
}

function changeFor(
  remedy: ProviderError['remedy'],
  request: LlmRequest,
  dialect: Dialect,
): Partial<Dialect> | undefined {
  if (remedy === 'dropImages' && dialect.vision && imagesIn(request.messages) > 0) return { vision: false };
  return remedy === 'dropConstraints' && !dialect.dropsConstraints ? { dropsConstraints: true } : undefined;
}

export const tooManyTools = (model: string, count: number, maxTools: number) =>
  `The agent has ${count} tools, and the provider of "${model}" takes ${maxTools} at most. ` +
  'Give it fewer tools or MCP servers, or hand some to a subagent.';

function checkToolCount({ model, tools }: LlmRequest, { maxTools }: Dialect): void {
  if (tools.length <= maxTools) return;
  throw new LlmError(tooManyTools(model, tools.length, maxTools), { fault: 'permanent', unsent: true });
}

function checked(apiKey: string | undefined): string | undefined {
  if (!/[^ -~]/.test(apiKey ?? '')) return apiKey;
  const message = 'The API key holds a line break or a character outside ASCII. Copy it again.';
  throw new LlmError(message, { fault: 'permanent', unsent: true });
}

function withExtras({ fixed, defaults, limit }: RequestBody, hasTools: boolean, extraBody?: JsonObject): JsonObject {
  const present = (fields: JsonObject) => Object.entries(fields).filter(([, value]) => value != null);
  const options = {
    ...defaults,
    ...extraBody,
    ...(!hasTools && { tool_choice: null, parallel_tool_calls: null }),
    ...Object.fromEntries(present(limit)),
  };
  return { ...fixed, ...Object.fromEntries(present(options).filter(([key]) => !(key in fixed))) };
}

/** A reply with nothing of the provider's own in it needs no mark. */
function marked({ parts, ...reply }: ReadReply, mark: NativeReply): LlmReply {
  const own = parts ?? reply.reasoning ?? reply.toolCalls.find(({ extraContent }) => extraContent) ?? mark.afresh;
  return own ? { ...reply, native: { ...mark, ...(parts && { parts }) } } : reply;
}
