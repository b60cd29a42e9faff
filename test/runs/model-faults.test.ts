import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { LlmError } from '../../workers';
import { DEFAULT_RETRY } from '../../workflows/contract/limits';
import { backoffMs } from '../../workflows/schedule';
import { bash, call, rig, statusOf, temporal } from '../support/rig';

async function timersOf(id) {
  const { events } = await temporal.workflow.getHandle(id).fetchHistory();
  const timeouts = events.flatMap((event) => event.timerStartedEventAttributes?.startToFireTimeout ?? []);
  return timeouts.map(({ seconds, nanos }) => Number(seconds) * 1000 + nanos / 1e6);
}

test('transient faults are retried on durable timers that honour Retry-After, and no broken stream is an answer', async () => {
  const usage = { prompt_tokens: 7, completion_tokens: 1 };
  const steps = [
    { status: 429, headers: { 'retry-after': '1' } },
    { text: 'Half', fault: 'reset' },
    { text: 'Half', fault: 'close' },
    { text: 'Half', fault: 'stall' },
    { text: 'Half', error: { message: 'Upstream died', code: 502 }, usage },
    'Whole.',
  ];
  const { run, model } = await rig(steps, { agent: { stallTimeoutMs: 1500 } });
  const result = await run();

  expect(result).toMatchObject({ status: 'completed', text: 'Whole.', usage: { inputTokens: 107 }, unmeteredCalls: 4 });
  const timers = await timersOf(result.id);
  expect(timers).toHaveLength(5);
  expect(timers[0]).toBe(1000);
  expect(new Set(model.requests.map(({ raw }) => raw)).size).toBe(1);
});

test('a permanent error fails the run at once, quoting the provider, and keeps what was spent', async () => {
  const { run, model } = await rig([call('list_dir'), { status: 402, error: 'Insufficient Balance' }]);
  const result = await run();

  expect(result).toMatchObject({ status: 'failed', error: expect.stringContaining('Insufficient Balance') });
  expect(result.usage.inputTokens).toBe(100);
  expect(await statusOf(result.id)).toBe('FAILED');
  expect(model.received).toBe(2);
});

test('retries are bounded, and the failure quotes the provider', async () => {
  const retry = { maxAttempts: 3, firstDelayMs: 10 };
  const { run, model } = await rig(() => ({ status: 500, error: 'Template error' }), { agent: { retry } });

  expect(await run()).toMatchObject({ status: 'failed', error: expect.stringMatching(/3 attempts.*Template error/) });
  expect(model.received).toBe(3);
});

test('the default retries outlast an outage of ten minutes', () => {
  const delays = Array.from({ length: DEFAULT_RETRY.maxAttempts - 1 }, (_, n) =>
    backoffMs(n + 1, DEFAULT_RETRY.firstDelayMs),
  );
  expect(delays.reduce((sum, delay) => sum + delay)).toBeGreaterThan(13 * 60_000);
});

test('a request that was never sent is not unmetered, and a reply with no usage is', async () => {
  let failures = 0;
  const complete = async () => {
    if (++failures < 4) throw new LlmError('Connection refused', { fault: 'transient', unsent: true });
    return { content: 'Back.', toolCalls: [] };
  };
  const { run } = await rig([], { agent: { llm: { complete }, retry: { firstDelayMs: 1 } } });

  expect(await run()).toMatchObject({ status: 'completed', text: 'Back.', unmeteredCalls: 1 });
});

test('a call that the token limit cut off never runs, and the model is told why', async () => {
  const calls = [...bash('touch whole').calls, ['run_bash', '{"command":"touch cut']];
  const { run, model, dir } = await rig([{ calls, finish: 'length' }, 'Done.']);

  expect(await run()).toMatchObject({ status: 'completed', usage: { inputTokens: 200 } });
  expect([existsSync(join(dir, 'whole')), existsSync(join(dir, 'cut'))]).toEqual([true, false]);
  expect(model.requests[1].results[1]).toMatch(/token limit/);
});

test('an empty turn gets one more try, and then the run ends as truncated', async () => {
  const thinking = { reasoning: 'Hmm', finish: 'length' };
  const { run } = await rig([{ text: '' }, call('list_dir'), thinking, 'Done.', thinking, thinking]);

  expect(await run()).toMatchObject({ status: 'completed', text: 'Done.' });
  expect(await run()).toMatchObject({
    status: 'truncated',
    error: expect.stringContaining('reasoning'),
    usage: { inputTokens: 200 },
  });
});

test('a call with no known price is counted as unpriced, not as free', async () => {
  const result = await (await rig(['Done.'], { agent: { cost: undefined } })).run();

  expect(result.unpricedCalls).toBe(1);
  expect(result.usage.costUsd).toBeUndefined();
});
