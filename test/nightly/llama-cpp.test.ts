import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { builtinTools } from '../../activities/tools/builtin';
import { definitionOf } from '../../activities/tools/tool';
import { delegateSubtask } from '../../activities/tools/subagents';
import { APIS, assistant, connect, result, round, tool, user } from '../model/harness';
import { program } from '../support/conda';
import { folder } from '../support/files';
import { tinyGguf } from '../support/tiny-gguf';
import { until } from '../support/wait';

const WINDOW = 16_384;
let server, origin;

beforeAll(async () => {
  const file = join(folder(), 'tiny.gguf');
  writeFileSync(file, tinyGguf());
  const options = `--host 127.0.0.1 --port 0 --ctx-size ${WINDOW} --parallel 1 --threads 1 --temp 0 --jinja --slots`;
  server = spawn(await program('llama-server', 'llama.cpp'), ['--model', file, ...options.split(' ')]);
  let log = '';
  for (const output of [server.stdout, server.stderr]) output.on('data', (part) => (log += part));
  await until(() => {
    if (server.exitCode !== null) throw new Error(`llama-server did not start: ${log}`);
    return (origin = /listening on (http:\S+)/.exec(log)?.[1]);
  });
  await until(async () => (await fetch(`${origin}/health`)).ok);
}, 900_000);

afterAll(async () => {
  if (server?.kill('SIGKILL')) await once(server, 'exit');
});

const isBusy = async () => (await (await fetch(`${origin}/slots`)).json())[0].is_processing;
const promptTokens = ({ usage }) => usage.inputTokens + usage.cacheReadTokens + usage.cacheWriteTokens;

describe.each(APIS)('llama-server with random weights, on %s', (api) => {
  const client = () => connect({ api, baseURL: `${origin}/v1` });
  const call = { id: 'call_1', name: 'read', arguments: '{"path":"a.txt"}' };
  const request = (output) => ({
    system: `You are on ${api}.`,
    tools: [tool({ type: 'object', properties: { path: { type: 'string' } } })],
    messages: [user('Go.'), assistant({ content: 'Reading.', toolCalls: [call] }), result(call, output), user('On.')],
    maxTokens: 20,
  });

  it('takes calls and results, cuts the reply at its limit, and reads its cache', async () => {
    const { ask } = client();
    const short = await ask(request('x'));
    const asked = request('x'.repeat(501));
    const first = await ask(asked);
    expect(promptTokens(first) - promptTokens(short)).toBe(500);
    expect(first).toMatchObject({
      cut: true,
      content: expect.stringMatching(/^[a-z]{20}$/),
      usage: { outputTokens: 20 },
    });

    const second = await ask({ ...asked, messages: [...asked.messages, ...round(first), user('More.')] });
    expect(second.usage.cacheReadTokens).toBeGreaterThanOrEqual(promptTokens(first));
    expect(promptTokens(second)).toBeLessThan(promptTokens(first) + 100);
  });

  it.each([
    ['the built-in tools', [...builtinTools, delegateSubtask].map(definitionOf)],
    ...[{ pattern: '\\S' }, { pattern: '^(?!-)\\w+\\d$' }, { minLength: 3000, maxLength: 200_000 }].map((limits) => [
      JSON.stringify(limits),
      [tool({ type: 'object', properties: { pattern: { type: 'string', ...limits } } })],
    ]),
  ])('takes a schema with %s', async (_, tools) => {
    expect(await client().ask({ tools, maxTokens: 16 })).toMatchObject({ cut: true });
  });

  it('tells its window, and an overflow of it', async () => {
    const { llm, fail } = client();
    expect(await llm.servedWindow('test-model')).toEqual({
      tokens: WINDOW,
      advice: expect.stringMatching(/--ctx-size/),
    });
    expect(await fail(request('x'.repeat(WINDOW)))).toMatchObject({ fault: 'overflow' });
  });

  it('stops when a call is cancelled', async () => {
    const caller = new AbortController();
    const context = { signal: caller.signal, onText: () => caller.abort() };
    expect((await client().fail({ maxTokens: 8000 }, context)).message).toBe('The call was cancelled.');
    await until(async () => !(await isBusy()));
    const [slot] = await (await fetch(`${origin}/slots`)).json();
    expect([slot.next_token].flat()[0].n_decoded).toBeLessThan(8000);
  });
});
