import { withUniqueIds } from '../../activities/turn/reply';
import { assistant, delta, events, handWritten, json, raw, result, scripted, stream, user } from './harness';

const call = (fields, name, args) => delta({ tool_calls: [{ ...fields, function: { name, arguments: args } }] });
const stop = delta({}, 'stop');
const replyTo = async (step, options?) => (await scripted([step], options)).ask();

describe('text', () => {
  it('is reported as it grows', async () => {
    let respond;
    const seen = [];
    const { ask } = await handWritten((_, response) => (respond = response).write(events(delta({ content: 'He' }))));
    const onText = (text) => seen.push(text) === 1 && respond.end(events(delta({ content: 'llo' }), stop));
    expect(await ask({}, { onText })).toEqual({ content: 'Hello', toolCalls: [] });
    expect(seen).toEqual(['He', 'Hello']);
  });

  it.each([
    ['a first chunk without choices', stream({ choices: [] }, delta({ content: 'Hi' }), stop)],
    ['CRLF and comments', raw(`: wait\n\n${events(delta({ content: 'Hi' }), stop)}`.replaceAll('\n', '\r\n'))],
    ['no final line break', raw(events(delta({ content: 'Hi' }), stop).trimEnd())],
    ['content in parts', stream(delta({ content: [{ type: 'text', text: 'Hi' }] }), stop)],
    ['an endpoint that ignores stream', json({ choices: [{ message: { content: 'Hi' }, finish_reason: 'stop' }] })],
  ])('is read with %s', async (_, step) => {
    expect((await replyTo(step)).content).toBe('Hi');
  });

  it('is not held up by a server that leaves the response open', async () => {
    const { ask } = await handWritten((_, response) => response.write(stream(delta({ content: 'Hi' }), stop).raw.body));
    expect((await ask()).content).toBe('Hi');
  });

  it('is empty and cut when reasoning spent the limit', async () => {
    const reply = await replyTo({ reasoning: 'Hmm', finish: 'length' });
    expect(reply).toMatchObject({ content: '', cut: true, reasoning: { reasoning_content: 'Hmm' } });
  });
});

describe('calls', () => {
  it.each([
    ['no index', [call({ id: 'x' }, 'a', '{"n"'), call({}, null, ':1}'), call({ id: 'y' }, 'a', '{}')]],
    ['neither index nor id', [call({}, 'a', '{"n":1}'), call({}, 'a', ''), call({}, '', '{}')]],
    ['indexes from 1', [call({ index: 1 }, 'a', '{"n":1}'), call({ index: 2 }, 'a', '{}')]],
    ['one index and id for all', [call({ index: 0, id: 'x' }, 'a', '{"n":1}'), call({ index: 0, id: 'x' }, 'a', '{}')]],
    ['no arguments', [call({ index: 0, id: 'x' }, 'a', '{"n":1}'), call({ index: 1, id: 'y' }, 'a', undefined)]],
    ['arguments as an object', [call({ index: 0 }, 'a', { n: 1 }), call({ index: 1 }, 'a', {})]],
  ])('are kept apart with %s', async (_, chunks) => {
    const { toolCalls } = await replyTo(stream(...chunks, stop));
    expect(toolCalls.map((each) => `${each.name}${each.arguments}`)).toEqual(['a{"n":1}', 'a{}']);
    expect(
      new Set(
        withUniqueIds(toolCalls, [], 1)
          .map(({ id }) => id)
          .filter(Boolean),
      ).size,
    ).toBe(2);
  });

  it('get the same new id on each attempt when theirs is taken', async () => {
    const old = { id: 'x', name: 'a', arguments: '{}' };
    const { ask } = await scripted(() =>
      stream(call({ index: 0, id: 'x' }, 'a'), call({ index: 1, id: 'y' }, 'a'), stop),
    );
    const messages = [user('Go.'), assistant({ toolCalls: [old] }), result(old)];
    const ids = async () => withUniqueIds((await ask({ messages })).toolCalls, messages, 2).map(({ id }) => id);
    expect([await ids(), await ids()]).toEqual(Array(2).fill(['call_2_1', 'y']));
  });

  it.each(['{"path": "a', ''])('have a problem when cut off at %j, unlike those before them', async (rest) => {
    const reply = await replyTo({
      calls: [
        ['a', ''],
        ['b', { n: 1 }],
        ['c', rest],
      ],
      finish: 'length',
    });
    expect(reply.cut).toBe(true);
    expect(reply.toolCalls.map(({ problem }) => problem)).toEqual([
      undefined,
      undefined,
      expect.stringMatching(/limit/),
    ]);
  });

  it('are known to be cut off by the native reason, when labelled tool_calls twice', async () => {
    const end = { choices: [{ delta: {}, finish_reason: 'tool_calls', native_finish_reason: 'max_output_tokens' }] };
    const reply = await replyTo(stream(call({ index: 0, id: 'x' }, 'a', '{"n'), end, end));
    expect(reply).toMatchObject({ cut: true, toolCalls: [{ problem: expect.stringMatching(/limit/) }] });
  });

  it('keep invalid arguments as the model wrote them', async () => {
    const { toolCalls } = await replyTo({ calls: [['a', '{n:1}']] });
    expect(toolCalls).toEqual([{ id: 'call_1', name: 'a', arguments: '{n:1}' }]);
  });

  it('have a problem when they name no tool', async () => {
    expect((await replyTo({ calls: [['', {}]] })).toolCalls[0].problem).toMatch(/names no tool/);
  });
});

describe('reasoning details', () => {
  it('are joined by index, apart from encrypted blocks', async () => {
    const text = { type: 'reasoning.text', index: 0 };
    const sealed = { type: 'reasoning.encrypted', index: 0, data: 'abc' };
    const parts = [{ ...text, text: 'a' }, { ...text, text: 'b', signature: 's' }, sealed, sealed];
    const reply = await replyTo(stream(...parts.map((part) => delta({ reasoning_details: [part] })), stop));
    expect(reply.reasoning.reasoning_details).toEqual([{ ...text, text: 'ab', signature: 's' }, sealed, sealed]);
  });
});

describe('usage', () => {
  const base = { prompt_tokens: 100, completion_tokens: 10 };

  it.each([
    ['cached tokens', { prompt_tokens_details: { cached_tokens: 60, cache_write_tokens: 30 } }, [10, 10, 60, 30]],
    ["DeepSeek's cache hits", { prompt_cache_hit_tokens: 64 }, [36, 10, 64, 0]],
    ['more cached tokens than prompt', { prompt_tokens_details: { cached_tokens: 120 } }, [0, 10, 120, 0]],
    ['reasoning outside completion', { total_tokens: 150 }, [100, 50, 0, 0]],
  ])('counts %s once', async (_, fields, [inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens]) => {
    const { ask, model } = await scripted([{ text: 'Hi', usage: { ...base, ...fields } }]);
    const { usage } = await ask();
    expect(usage).toEqual({ inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens });
    expect(model.billed).toEqual({ calls: 1, ...usage });
  });

  it('comes from the last chunk that has any', async () => {
    const step = stream({ ...stop, usage: base }, { usage: { ...base, completion_tokens: 20 } }, { usage: {} });
    expect((await replyTo(step)).usage.outputTokens).toBe(20);
  });

  it('is left out when none is reported', async () => {
    expect(await replyTo({ text: 'Hi', usage: null })).not.toHaveProperty('usage');
  });

  it.each([
    ['openrouter', { cost: 0.5, cost_details: { upstream_inference_cost: 0.5 } }, 0.5],
    ['openrouter', { cost: 0.5, is_byok: true, cost_details: { upstream_inference_cost: 2 } }, 2.5],
    ['unknown', { cost: 0.5 }, undefined],
  ])('takes from %s and %j the charge %s', async (provider, fields, costUsd) => {
    expect((await replyTo({ text: 'Hi', usage: { ...base, ...fields } }, { provider })).usage.costUsd).toBe(costUsd);
  });
});
