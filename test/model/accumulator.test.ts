import { Readable } from 'node:stream';
import fc from 'fast-check';
import { ChatReader } from '../../activities/model/apis/chat';
import { readStream } from '../../activities/model/exchange';
import { delta, stream } from './harness';

const settings = { seed: 20_240_607, numRuns: 200 };
const text = fc.string({ unit: fc.constantFrom(...'ab {}"\\\n\r:é😀\u2028') });
const replies = fc.record({
  content: text,
  reasoning: text,
  calls: fc.array(
    fc.record({ name: fc.constantFrom('read', 'write'), arguments: fc.dictionary(text, text).map(JSON.stringify) }),
    { maxLength: 4 },
  ),
});
const habits = fc.record({
  indexes: fc.constantFrom('from 0', 'from 1', 'none', 'all 0'),
  ids: fc.constantFrom('unique', 'empty', 'repeated'),
  later: fc.constantFrom('bare', 'empty', 'repeated'),
  interleaved: fc.boolean(),
  finish: fc.constantFrom('stop', 'tool_calls'),
  deltaSize: fc.integer({ min: 1, max: 12 }),
  packetSize: fc.integer({ min: 7, max: 900 }),
});

function pieces(whole, size) {
  return Array.from({ length: Math.ceil(whole.length / size) }, (_, n) => whole.slice(n * size, (n + 1) * size));
}

function chunksOf({ content, reasoning, calls }, { indexes, ids, later, interleaved, deltaSize }) {
  const fragments = calls.flatMap(({ name, arguments: whole }, n) => {
    const index = { 'from 0': n, 'from 1': n + 1, 'all 0': 0 }[indexes];
    const id = { unique: `id${n}`, empty: '', repeated: 'id' }[ids];
    return pieces(whole, deltaSize).map((piece, order) => {
      const label = order === 0 || later === 'repeated' ? { id, name } : later === 'empty' ? { id: '', name: '' } : {};
      return { order, call: { index, id: label.id, function: { name: label.name, arguments: piece } } };
    });
  });
  if (interleaved && indexes.startsWith('from')) fragments.sort((a, b) => a.order - b.order);
  return [
    ...pieces(reasoning, deltaSize).map((piece) => delta({ reasoning_content: piece })),
    ...pieces(content, deltaSize).map((piece) => delta({ content: piece })),
    ...fragments.map(({ call }) => delta({ tool_calls: [call] })),
  ];
}

async function read(body, packetSize) {
  const reply = new ChatReader({ reportsCost: false });
  await readStream(Readable.from(pieces(Buffer.from(body), packetSize)), reply, () => {});
  return reply.finish();
}

it('rebuilds any reply, however it is split and labelled', async () => {
  const property = fc.asyncProperty(replies, habits, async (reply, habit) => {
    const got = await read(stream(...chunksOf(reply, habit), delta({}, habit.finish)).raw.body, habit.packetSize);
    expect(got.content).toBe(reply.content);
    expect(got.reasoning?.reasoning_content ?? '').toBe(reply.reasoning);
    expect(got.toolCalls).toEqual(reply.calls.map((call) => ({ ...call, id: expect.any(String) })));
  });
  await fc.assert(property, settings);
});

it('never takes a stream that breaks before its finish_reason for a reply', async () => {
  const property = fc.asyncProperty(replies, habits, fc.nat(), async (reply, habit, at) => {
    const { body } = stream(...chunksOf(reply, habit), delta({}, 'stop')).raw;
    const broken = body.slice(0, at % body.lastIndexOf('}'));
    await expect(read(broken, habit.packetSize)).rejects.toMatchObject({ failure: { fault: 'transient' } });
  });
  await fc.assert(property, settings);
});

it('lets only whole calls run, wherever the token limit falls', async () => {
  const property = fc.asyncProperty(replies, habits, fc.nat(), async (reply, habit, at) => {
    const chunks = chunksOf(reply, habit);
    const { body } = stream(...chunks.slice(0, at % (chunks.length + 1)), delta({}, 'length')).raw;
    const { toolCalls } = await read(body, habit.packetSize);
    const whole = toolCalls.map((call, n) => call.arguments === reply.calls[n].arguments);
    expect(toolCalls.map(({ problem }) => !problem)).toEqual(whole);
  });
  await fc.assert(property, settings);
});
