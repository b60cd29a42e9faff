import { setTimeout as sleep } from 'node:timers/promises';
import { RateGate } from '../../activities/model/rate-gate';
import { connect, scripted } from './harness';

const times = (count, start) => Promise.all(Array.from({ length: count }, start));

/** Answers nobody until `count` requests are in flight. */
function barrier(count) {
  const waiting = [];
  return () => new Promise((resolve) => waiting.push(resolve) === count && waiting.forEach((go) => go('Hi')));
}

it('lets 50 agents finish with few refusals at an endpoint that admits 5', async () => {
  const { model } = await scripted(() => sleep(10, 'Hi'), { server: { maxConcurrent: 5 } });
  await times(50, async () => {
    const { ask } = connect({ baseURL: model.baseURL });
    for (let replies = 0; replies < 3;)
      replies += await ask().then(
        () => 1,
        () => 0,
      );
  });
  expect(model.billed.calls).toBe(150);
  expect(model.received - 150).toBeLessThan(45 + 30);
});

it('limits nothing without a 429', async () => {
  const { ask } = await scripted(barrier(200));
  expect(await times(200, () => ask())).toHaveLength(200);
});

it('is not slowed by a spent quota', async () => {
  const step = { status: 429, error: { code: 'insufficient_quota' }, headers: { 'retry-after': '600' } };
  const together = barrier(3);
  const { ask, fail, model } = await scripted(() => (model.received === 1 ? step : together()));
  await fail();
  expect(await times(3, () => ask())).toHaveLength(3);
});

it('holds other agents for Retry-After, and lets them give up unsent', async () => {
  const { fail, model } = await scripted([{ status: 429, headers: { 'retry-after': '600' } }]);
  await fail();
  const other = connect({ baseURL: `${model.baseURL}/` });
  expect(await other.fail({}, { signal: AbortSignal.timeout(100) })).toMatchObject({ unsent: true });
  expect(model.received).toBe(1);
  expect((await (await scripted(['Elsewhere'])).ask()).content).toBe('Elsewhere');
});

describe('after a 429', () => {
  let gate, inside;
  const arrive = (count) => void times(count, () => gate.enter(new AbortController().signal).then(() => inside++));

  beforeEach(async () => {
    jest.useFakeTimers();
    [gate, inside] = [new RateGate(), 0];
    await gate.enter(new AbortController().signal);
    gate.leave({ kind: 'limited', retryAfterMs: 5000 });
  });
  afterEach(() => jest.useRealTimers());

  it('one call goes first, once the pause is over', async () => {
    arrive(10);
    await jest.advanceTimersByTimeAsync(4999);
    expect(inside).toBe(0);
    await jest.advanceTimersByTimeAsync(1);
    expect(inside).toBe(1);
  });

  it('replies raise the limit again', async () => {
    arrive(300);
    await jest.advanceTimersByTimeAsync(5000);
    for (let replies = 0; replies < 100; replies++, inside--) gate.leave({ kind: 'replied' });
    await jest.advanceTimersByTimeAsync(0);
    expect(inside).toBeGreaterThan(100);
  });

  it('a quiet minute lifts the limit', async () => {
    await jest.advanceTimersByTimeAsync(61_000);
    arrive(300);
    await jest.advanceTimersByTimeAsync(0);
    expect(inside).toBe(300);
  });
});
