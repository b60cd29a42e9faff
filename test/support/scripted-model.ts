import { once } from 'node:events';
import { createServer } from 'node:http';

/**
 * `limit`: the only output-limit field that has an effect. `reasoning`: the field that reasoning streams in.
 * `refuses`: fields of an assistant message or its calls that get a 400.
 */
const DIALECTS = {
  generic: { reasoning: 'reasoning_content', refuses: [] },
  openai: {
    limit: 'max_completion_tokens',
    refuses: ['reasoning_content', 'reasoning', 'reasoning_details', 'extra_content'],
  },
  deepseek: { limit: 'max_tokens', reasoning: 'reasoning_content', refuses: ['reasoning_details', 'extra_content'] },
  openrouter: { reasoning: 'reasoning', idPrefix: 'toolu_', refuses: ['extra_content'] },
  gemini: { idPrefix: 'function-call-', refuses: ['reasoning_content', 'reasoning', 'reasoning_details'] },
  ollama: { limit: 'max_tokens', reasoning: 'reasoning', refuses: ['reasoning_details', 'extra_content'] },
};
const TOOL_NAME = /^[A-Za-z0-9_-]{1,64}$/;
const DEFAULT_USAGE = { prompt_tokens: 100, completion_tokens: 10 };

/**
 * A Chat Completions endpoint on loopback that is as strict as real ones.
 *
 * `script` is a list of steps or `(request) => step`. Only requests that pass every check reach it and `requests`.
 * A step is an answer's text, or:
 * - `text`, `reasoning`, `calls` (`[name, input or raw arguments]`), `finish`, `usage` (as on the wire; null for none)
 * - `status`, `error`, `headers`: an HTTP error. An `error` with no `status` comes inside the stream, after the text.
 * - `fault`, after the text: `reset` the socket, `close` with no finish_reason, `stall`, or `hang` with keep-alives
 * - `raw`: `{ body, contentType }`, sent as it is
 */
export async function startScriptedModel(script, options = {}) {
  const { dialect = 'generic', apiKey, maxConcurrent = Infinity, contextWindow, keepRequests = true } = options;
  if (!DIALECTS[dialect]) throw new Error(`Unknown dialect ${dialect}. Use ${Object.keys(DIALECTS).join(', ')}.`);
  const session = { dialect, steps: 0, calls: 0, signed: new Map() };
  const server = createServer({ keepAliveTimeout: 60_000 }, (incoming, response) => {
    const parts = [];
    incoming.on('data', (part) => parts.push(part));
    incoming.on('end', () => {
      serve(incoming, Buffer.concat(parts), response).catch((error) => {
        if (response.headersSent) response.destroy();
        else refuse(response, 400, `The script threw: ${error?.stack ?? error}`);
      });
    });
  });
  await once(server.listen({ port: 0, host: '127.0.0.1', backlog: 4096 }), 'listening');

  const model = {
    baseURL: `http://127.0.0.1:${server.address().port}/v1`,
    requests: [],
    /** The message of each 400 that a malformed request got. */
    rejected: [],
    received: 0,
    billed: { calls: 0, inputTokens: 0, outputTokens: 0, cacheReadTokens: 0, cacheWriteTokens: 0 },
    inFlight: 0,
    aborted: 0,
    close: () => new Promise((resolve) => server.close(() => resolve(undefined)).closeAllConnections()),
  };

  async function serve({ url, headers }, bytes, response) {
    model.received++;
    if (!url.split('?')[0].endsWith('/v1/chat/completions')) return refuse(response, 404, 'Not found');
    if (apiKey && headers.authorization !== `Bearer ${apiKey}`) {
      const message = `Incorrect API key provided: ${headers.authorization?.replace('Bearer ', '') ?? 'none'}`;
      return refuse(response, 401, { message, code: 'invalid_api_key' });
    }
    if (model.inFlight >= maxConcurrent) {
      return refuse(response, 429, { message: 'Too many concurrent requests', type: 'rate_limit_exceeded' });
    }
    const raw = bytes.toString();
    const body = parse(raw);
    const problem = findProblem(body, raw, session);
    if (problem) {
      model.rejected.push(problem);
      return refuse(response, 400, problem);
    }
    const tokens = Math.ceil(bytes.length / 4);
    if (tokens > contextWindow) {
      const message = `This model's maximum context length is ${contextWindow} tokens. However, you requested ${tokens} tokens. Please reduce the length of the messages.`;
      return refuse(response, 400, message);
    }

    const hangUp = new AbortController();
    let reset = false;
    model.inFlight++;
    response.on('close', () => {
      model.inFlight--;
      if (response.writableEnded || reset) return;
      model.aborted++;
      hangUp.abort();
    });
    const request = describe(body, raw, headers, hangUp.signal);
    if (keepRequests) model.requests.push(request);
    const next = typeof script === 'function' ? await script(request) : script[session.steps++];
    if (hangUp.signal.aborted) return;
    if (next == null) return refuse(response, 400, `The script has no step for this request (turn ${request.turn}).`);
    const step = typeof next === 'string' ? { text: next } : next;
    reset = step.fault === 'reset';
    respond(step, body, response, session, model.billed);
  }

  return model;
}

function describe(body, raw, headers, signal) {
  const { messages } = body;
  const withRole = (role, list = messages) => list.filter((message) => message.role === role);
  const latest = messages.slice(messages.findLastIndex(({ role }) => role === 'assistant') + 1);
  return {
    body,
    raw,
    headers,
    messages,
    signal,
    system: messages[0].role === 'system' ? textOf(messages[0]) : undefined,
    task: textOf(messages.find(({ role }) => role === 'user')),
    tools: (body.tools ?? []).map((tool) => tool.function.name),
    turn: 1 + withRole('assistant').length,
    results: withRole('tool', latest).map(textOf),
    last: textOf(messages.at(-1)),
  };
}

function respond(step, body, response, session, billed) {
  if (step.raw) {
    response.writeHead(step.status ?? 200, { 'content-type': step.raw.contentType, ...step.headers });
    return response.end(step.raw.body);
  }
  if (step.status >= 300) return refuse(response, step.status, step.error ?? 'Scripted failure', step.headers);
  response.writeHead(200, { 'content-type': 'text/event-stream', ...step.headers });
  const event = (fields) =>
    `data: ${JSON.stringify({ id: 'chatcmpl-1', object: 'chat.completion.chunk', model: body.model, ...fields })}\n\n`;
  const choice = (delta, finish_reason = null) => event({ choices: [{ index: 0, delta, finish_reason }] });
  const start = deltas(step, session).reduce((events, delta) => events + choice(delta), '');

  if (step.fault === 'reset') return response.write(start, () => response.destroy());
  if (step.fault === 'close') return response.end(start);
  if (step.fault === 'hang') {
    const timer = setInterval(() => response.write(': keep-alive\n\n'), 20);
    response.on('close', () => clearInterval(timer));
  }
  if (step.fault) return response.write(start);

  const given = step.usage === undefined && !step.error ? DEFAULT_USAGE : step.usage;
  const usage = body.stream_options?.include_usage ? given : undefined;
  if (usage) bill(billed, usage);
  const end = step.error
    ? event({ choices: [], error: errorObject(step.error), usage })
    : choice({}, step.finish ?? (step.calls?.length ? 'tool_calls' : 'stop')) +
      (usage ? event({ choices: [], usage }) : '');
  response.end(`${start}${end}data: [DONE]\n\n`);
}

function deltas({ text = '', reasoning, calls = [] }, session) {
  const { dialect } = session;
  const { reasoning: field, idPrefix = 'call_' } = DIALECTS[dialect];
  const detail = { type: 'reasoning.text', index: 0 };
  const signs = dialect === 'openrouter' && reasoning;
  const list = [{ role: 'assistant', content: '' }];
  for (const part of halves(field ? (reasoning ?? '') : '')) {
    list.push({ [field]: part, ...(signs && { reasoning_details: [{ ...detail, text: part }] }) });
  }
  if (signs) list.push({ reasoning_details: [{ ...detail, signature: 'signed' }] });
  list.push(...halves(text).map((content) => ({ content })));
  calls.forEach(([name, input = {}], index) => {
    const id = idPrefix + ++session.calls;
    if (signs) session.signed.set(id, reasoning);
    const extra = dialect === 'gemini' && index === 0 && { extra_content: { google: { thought_signature: id } } };
    list.push({ tool_calls: [{ index, id, type: 'function', function: { name, arguments: '' }, ...extra }] });
    for (const part of halves(typeof input === 'string' ? input : JSON.stringify(input))) {
      list.push({ tool_calls: [{ index, function: { arguments: part } }] });
    }
  });
  return list;
}

function bill(billed, usage) {
  const { prompt_tokens: prompt = 0, completion_tokens: completion = 0, prompt_tokens_details: details } = usage;
  const read = details?.cached_tokens ?? usage.prompt_cache_hit_tokens ?? 0;
  const write = details?.cache_write_tokens ?? usage.cache_write_tokens ?? 0;
  billed.calls++;
  billed.inputTokens += Math.max(0, prompt - read - write);
  billed.outputTokens += Math.max(completion, (usage.total_tokens ?? 0) - prompt);
  billed.cacheReadTokens += read;
  billed.cacheWriteTokens += write;
}

function findProblem(body, raw, session) {
  if (!body?.model || !body.messages?.length) return 'The body must be JSON with a model and messages.';
  if (body.stream !== true) return 'This endpoint only streams.';
  if (/\\ud[89a-f]/i.test(raw) && hasLoneSurrogate(body)) return 'Invalid JSON: lone surrogate in a string.';
  const { limit } = DIALECTS[session.dialect];
  const wrong = limit && ['max_tokens', 'max_completion_tokens'].find((field) => field !== limit && field in body);
  if (wrong) return `Unsupported parameter: '${wrong}'. Use '${limit}' instead.`;
  const version = /^gpt-(\d+)(?:\.(\d+))?/.exec(body.model);
  const recent = session.dialect === 'openai' && version && version[1] * 100 + Number(version[2] ?? 0) >= 506;
  if (recent && body.tools && body.reasoning_effort !== 'none') return "Tools need reasoning_effort 'none'.";
  return toolsProblem(body) ?? historyProblem(body.messages, session);
}

function toolsProblem({ tools, tool_choice }) {
  if (!tools) return tool_choice && "'tool_choice' is only allowed when 'tools' are specified.";
  if (tools.length === 0) return "Invalid 'tools': empty array.";
  const names = new Set();
  for (const { name = '', parameters } of tools.map((tool) => tool.function)) {
    if (!TOOL_NAME.test(name) || names.has(name)) return `Invalid or repeated tool name '${name}'.`;
    names.add(name);
    const combined = ['anyOf', 'oneOf', 'allOf'].some((key) => parameters?.[key]);
    const problem =
      combined || parameters?.type !== 'object' ? 'the root must be an object' : schemaProblem(parameters);
    if (problem) return `Invalid schema for function '${name}': ${problem}.`;
  }
}

function schemaProblem(schema) {
  if (typeof schema !== 'object' || !schema) return;
  const types = [schema.type].flat();
  if (types.includes('object') && !schema.properties) return 'object schema missing properties';
  if (types.includes('array') && !schema.items) return 'array schema missing items';
  const named = ['properties', '$defs', 'definitions'].flatMap((key) => Object.values(schema[key] ?? {}));
  const listed = ['items', 'additionalProperties', 'anyOf', 'oneOf', 'allOf'].flatMap((key) => schema[key] ?? []);
  return [...named, ...listed].map(schemaProblem).find(Boolean);
}

function historyProblem(messages, session) {
  const [seen, open] = [new Set(), new Set()];
  for (const message of messages) {
    if (message.role === 'tool') {
      if (!open.delete(message.tool_call_id)) return `The tool result '${message.tool_call_id}' answers no call.`;
      continue;
    }
    if (open.size > 0) break;
    if (message.role !== 'assistant') continue;
    if (message.tool_calls?.length === 0) return "Invalid 'tool_calls': empty array.";
    if (!message.tool_calls && !textOf(message)?.trim()) return 'An assistant message needs content or tool_calls.';
    for (const { id, function: call } of message.tool_calls ?? []) {
      if (!id || seen.has(id)) return `Empty or repeated tool call id '${id}'.`;
      if (!TOOL_NAME.test(call.name ?? '')) return `Invalid tool name '${call.name}' in the history.`;
      if (parse(call.arguments) === undefined) return `The arguments of '${id}' are not JSON.`;
      seen.add(id);
      open.add(id);
    }
    const problem = reasoningProblem(message, session);
    if (problem) return problem;
  }
  if (open.size > 0) return `These tool calls have no result: ${[...open].join(', ')}.`;
}

function reasoningProblem(message, { dialect, signed }) {
  const [call] = message.tool_calls ?? [];
  const refused = DIALECTS[dialect].refuses.find((field) => field in message || call?.[field]);
  if (refused) return `Property '${refused}' is unsupported.`;
  if (dialect === 'deepseek' && typeof message.reasoning_content !== 'string') {
    return 'The reasoning_content in the thinking mode must be passed back to the API.';
  }
  if (dialect === 'gemini' && call && !call.extra_content?.google?.thought_signature) {
    return 'Function call is missing a thought_signature.';
  }
  const [detail] = message.reasoning_details ?? [];
  if (signed.has(call?.id) && (detail?.text !== signed.get(call.id) || detail.signature !== 'signed')) {
    return 'The reasoning_details must be passed back unchanged.';
  }
}

function refuse(response, status, error, headers = {}) {
  response.writeHead(status, { 'content-type': 'application/json', ...headers });
  response.end(JSON.stringify({ error: errorObject(error) }));
}

function errorObject(error) {
  return typeof error === 'string' ? { message: error } : error;
}

function hasLoneSurrogate(value) {
  if (typeof value === 'string') return !value.isWellFormed();
  return typeof value === 'object' && value !== null && Object.entries(value).flat().some(hasLoneSurrogate);
}

function halves(text) {
  const middle = Math.ceil(text.length / 2);
  const at = /[\udc00-\udfff]/.test(text.charAt(middle)) ? middle + 1 : middle;
  return [text.slice(0, at), text.slice(at)].filter(Boolean);
}

function textOf(message) {
  const content = message?.content;
  return Array.isArray(content) ? content.map((part) => part.text ?? '').join('') : (content ?? undefined);
}

function parse(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}
