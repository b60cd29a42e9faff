import { brotliCompressSync, gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { ProviderError } from '../../activities/model/provider-errors';
import { assistant, delta, events, handWritten, result, round, scripted, stream, tool, user } from './harness';

const failureOf = (status, error) => new ProviderError({ error }, { status }).failure;

describe('an overflow', () => {
  it.each([
    [
      400,
      "You passed 8193 input tokens and requested 0 output tokens. However, the model's context length is only 8192 tokens",
    ],
    [400, 'input length and `max_tokens` exceed context limit: 198000 + 8192 > 200000'],
    [
      400,
      "'max_tokens' is too large: 4096. This model's maximum context length is 8192 tokens and your request has 6000 input tokens",
    ],
    [422, 'Input validation error: `inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000'],
    [400, 'Prompt contains 40000 tokens, too large for model with 32768 maximum context length'],
    [400, 'Range of input length should be [1, 30720]'],
    [400, 'Your request exceeded model token limit: 131072'],
    [400, 'too many tokens: total number of tokens in the prompt cannot exceed 4081'],
    [400, 'Please reduce the length of the messages or completion.'],
    [400, 'Input is too long for requested model.'],
    [400, 'Input tokens exceed the limit of 272000 tokens (250000 in messages, 30000 in tools).'],
    [500, 'The number of tokens to keep from the initial prompt is greater than the context length'],
    [429, 'Request too large for m on tokens per min (TPM): Limit 9000, Requested 12000'],
  ])('is known in a %i: %s', (status, message) => {
    expect(failureOf(status, message).fault).toBe('overflow');
  });

  it.each([
    [429, 'Rate limit reached on tokens per min (TPM): Limit 9000, Used 8000, Requested 2000', 'transient'],
    [
      429,
      'This request would exceed your rate limit of 30,000 input tokens per minute. Reduce the prompt.',
      'transient',
    ],
    [400, 'max_tokens is too large: 100000. This model supports at most 16384 completion tokens.', 'permanent'],
    [400, 'max_tokens: 64000 > 32000, which is the maximum allowed number of output tokens', 'permanent'],
    [400, "Invalid 'tools': array too long. Expected an array with maximum length 128.", 'permanent'],
    [400, "Invalid 'messages[1].tool_calls[0].id': string too long. Expected a maximum length of 40.", 'permanent'],
    [403, 'This token has exceeded its monthly quota.', 'permanent'],
    [500, 'context deadline exceeded', 'transient'],
    [503, 'The request queue is full: maximum pending requests exceeded.', 'transient'],
  ])('is not seen in a %i: %s', (status, message, fault) => {
    expect(failureOf(status, message).fault).toBe(fault);
  });
});

it.each([
  [429, { type: 'rate_limit_error', details: { error_code: 'enforced_spend_limit_reached' } }],
  [429, { code: 'project_spend_limit_exceeded' }],
  [429, { code: 'organization_usage_limit_exceeded' }],
  [429, { code: 'credit_balance_exhausted' }],
  [400, { message: 'You have reached your specified workspace API usage limits.' }],
  [429, { message: 'Rate limit exceeded: free-models-per-day' }],
  [402, { message: 'Prompt tokens limit exceeded: 5000 > 3000. Add credits.' }],
])('a %i with %j is a spent quota', (status, error) => {
  expect(failureOf(status, error)).toEqual({ fault: 'permanent', quotaSpent: true });
});

it.each([
  [429, { message: '60 requests per minute, 10000 per day. You exceeded the first.' }, { fault: 'transient' }],
  [403, { message: 'Bearer Token has expired' }, { fault: 'permanent', keyRefused: true }],
  [400, { message: 'Output blocked by content filtering policy' }, { fault: 'permanent', declined: true }],
  [400, { code: 'content_policy_violation' }, { fault: 'permanent', declined: true }],
  [403, { message: 'This model requires moderation. Your input was flagged.' }, { fault: 'permanent', declined: true }],
])('a %i with %j is %j', (status, error, failure) => {
  expect(failureOf(status, error)).toEqual(failure);
});

describe("Gemini's 429", () => {
  const details = (quotaId) => [
    { '@type': 'type.googleapis.com/google.rpc.QuotaFailure', violations: [{ quotaId }] },
    { '@type': 'type.googleapis.com/google.rpc.RetryInfo', retryDelay: '37.5s' },
  ];

  it('names its delay in the body', () => {
    const failure = failureOf(429, { details: details('GenerateRequestsPerMinutePerProjectPerModel') });
    expect(failure).toEqual({ fault: 'transient', retryAfterMs: 37_500 });
  });

  it('is a spent quota when that is for the day', () => {
    const failure = failureOf(429, { details: details('GenerateRequestsPerDayPerProjectPerModel-FreeTier') });
    expect(failure).toMatchObject({ fault: 'permanent', quotaSpent: true });
  });
});

it.each([
  ['bio_policy', { fault: 'permanent', declined: true }],
  ['cyber_policy', { fault: 'permanent', declined: true }],
  ['misalignment_policy_violation', { fault: 'permanent' }],
  ['data_residency_mismatch', { fault: 'permanent' }],
  ['invalid_image', { fault: 'permanent' }],
  ['image_too_large', { fault: 'permanent' }],
  ['rate_limit_exceeded', { fault: 'transient', retryAfterMs: 1200 }],
])("OpenAI's %s inside a stream is %j", async (code, failure) => {
  const message = code.startsWith('rate') ? 'Please try again in 1.2s.' : 'No.';
  const { fail } = await scripted([{ error: { code, message } }], { api: 'responses' });
  expect(await fail()).toEqual({ ...failure, message: expect.any(String) });
});

it('a reply that meets the deadline for reasoning is cut', async () => {
  const { ask } = await scripted([{ text: 'So far', finish: 'reasoning_deadline_exceeded' }], { api: 'responses' });
  expect(await ask()).toMatchObject({ content: 'So far', cut: true });
});

it("Claude's refusal names its category", async () => {
  const step = { finish: 'refusal', stopDetails: { category: 'cyber', explanation: 'Not this.' } };
  const { fail } = await scripted([step], { api: 'messages' });
  expect(await fail()).toMatchObject({ declined: true, message: 'The model refused (cyber): Not this.' });
});

it.each([
  { text: 'I will write it.', finish: 'function_call_filter: MALFORMED_FUNCTION_CALL' },
  { status: 400, error: { code: 'tool_use_failed', message: 'Failed to call a function.' } },
  stream({ choices: [{ delta: {}, finish_reason: 'error', native_finish_reason: 'MALFORMED_FUNCTION_CALL' }] }),
])('a botched call is known from %j', async (step) => {
  expect(await (await scripted([step])).ask()).toMatchObject({ botched: true, toolCalls: [] });
});

it("Gemini's filters are no answer", async () => {
  const { fail } = await scripted([{ text: 'Half', finish: 'content_filter: RECITATION' }]);
  expect(await fail()).toMatchObject({ fault: 'permanent', message: expect.stringContaining('RECITATION') });
});

it('an empty reasoning_content goes back to DeepSeek behind a proxy', async () => {
  const step = stream(delta({ reasoning_content: '', content: 'Hi' }, 'stop'));
  const { ask } = await scripted([step, 'Again'], { server: { dialect: 'deepseek' }, provider: undefined });
  const messages = [
    user('Go.'),
    ...round(await ask()),
    user('On.'),
    assistant({ content: 'By another.' }),
    user('On.'),
  ];
  expect((await ask({ messages })).content).toBe('Again');
});

it("Mistral's models get roles in their order and ids of their form, and lose no text", async () => {
  const { ask, model } = await scripted(() => 'Hi', { server: { dialect: 'mistral' }, provider: undefined });
  const images = [{ mediaType: 'image/png', data: 'AAAA' }];
  const property = fc.asyncProperty(fc.array(fc.constantFrom('user', 'text', 'calls', 'image')), async (kinds) => {
    const messages = ['user', ...kinds, 'user'].flatMap((kind, n) => {
      const [content, call] = [`<${n}>`, { id: `call_${n}_1`, name: 'read', arguments: '{}' }];
      if (kind === 'user') return user(content);
      if (kind === 'text') return assistant({ content });
      return [assistant({ toolCalls: [call] }), { ...result(call, content), ...(kind === 'image' && { images }) }];
    });
    await ask({ model: 'Mistral-Small-3.2', messages });
    expect(model.requests.at(-1).raw.match(/<\d+>/g)).toEqual([0, ...kinds, 0].map((_, n) => `<${n}>`));
  });
  await fc.assert(property, { seed: 1, numRuns: 60 });
});

it('Gemini gets one type for each node of a schema', async () => {
  const { ask, model } = await scripted(['Hi'], { server: { dialect: 'gemini' } });
  const properties = {
    a: { type: ['string', 'null'], enum: ['x', null] },
    b: { type: 'array', items: { type: ['object', 'null'] } },
    c: { type: ['string', 'array'], items: { type: ['number'] } },
  };
  await ask({ tools: [tool({ type: 'object', properties })] });
  expect(model.requests[0].body.tools[0].function.parameters.properties).toEqual({
    a: { type: 'string', enum: ['x'], nullable: true },
    b: { type: 'array', items: { type: 'object', properties: {}, nullable: true } },
    c: { anyOf: [{ type: 'string' }, { type: 'array', items: { type: 'number' } }] },
  });
});

it('a listener reads a long reply a bounded number of times over', async () => {
  const [pieces, piece] = [400, events(delta({ content: 'x'.repeat(100) }))];
  const { ask } = await handWritten((_, response) => {
    let left = pieces;
    const next = () =>
      left-- ? response.write(piece, () => setImmediate(next)) : response.end(events(delta({}, 'stop')));
    next();
  });
  let read = 0;
  const { content } = await ask({}, { onText: (text) => (read += text.length) });
  expect(read / content.length).toBeLessThan(pieces / 8);
});

describe('a local server', () => {
  const loaded = { models: [{ name: 'test-model:latest', context_length: 4096 }] };
  const long = { messages: [user('word '.repeat(8000))] };
  const counting = (tokens) => () => ({ text: 'Hi', usage: { prompt_tokens: tokens, completion_tokens: 1 } });

  it.each([
    [/--ctx-size/, { '/props': { default_generation_settings: { n_ctx: 4096 } } }],
    [
      /--max-model-len/,
      {
        '/v1/models': {
          data: [
            { id: 'other', max_model_len: 9 },
            { id: 'test-model', max_model_len: 4096 },
          ],
        },
      },
    ],
    [/OLLAMA_CONTEXT_LENGTH/, { '/api/ps': loaded }],
    [/num_ctx/, { '/api/ps': { models: [] }, '/api/show': { parameters: 'stop "a"\nnum_ctx      4096' } }],
  ])('tells its window, with the setting %s', async (advice, pages) => {
    const { llm } = await scripted([], { server: { pages } });
    expect(await llm.servedWindow('test-model')).toEqual({ tokens: 4096, advice: expect.stringMatching(advice) });
  });

  it.each([
    [
      'Ollama, once it has loaded the model',
      3100,
      (model) => ({ '/api/ps': () => (model().received ? loaded : { models: [] }) }),
    ],
    ['a server that tells nothing', 4096, () => ({})],
  ])('is caught cutting a prompt: %s', async (_, counted, pages) => {
    const { llm, fail, model } = await scripted(counting(counted), { server: { pages: pages(() => model) } });
    expect(await llm.servedWindow('test-model')).toBeUndefined();
    expect(await fail(long)).toMatchObject({ fault: 'overflow', usage: { inputTokens: counted } });
    expect((await llm.servedWindow('test-model')).tokens).toBe(4096);
  });

  it('is not accused of a cut for a low count alone', async () => {
    const { llm, ask } = await scripted(counting(3100));
    await llm.servedWindow('test-model');
    expect((await ask(long)).content).toBe('Hi');
  });
});

describe('a gateway', () => {
  const body = `${events(delta({ content: 'Hi' }, 'stop'))}data: [DONE]\n\n`;

  it('may redirect the request', async () => {
    const { baseURL, requests } = (await scripted(['Hi'])).model;
    const location = `${baseURL}/chat/completions`;
    const { ask } = await handWritten((_, response) => response.writeHead(308, { location }).end());
    expect([(await ask()).content, requests[0].task]).toEqual(['Hi', 'Go.']);
  });

  it.each(['gzip', 'br'])('may call the empty body of an error %s', async (encoding) => {
    const { ask } = await handWritten((_, response) => response.writeHead(401, { 'content-encoding': encoding }).end());
    await expect(ask()).rejects.toThrow('answered 401');
  });

  it.each([
    ['gzip', gzipSync],
    ['br', brotliCompressSync],
  ])('may answer in %s unasked', async (encoding, pack) => {
    const { ask } = await scripted([
      { raw: { body: pack(body), contentType: 'text/event-stream' }, headers: { 'content-encoding': encoding } },
    ]);
    expect((await ask()).content).toBe('Hi');
  });
});
