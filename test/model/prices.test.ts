import { hasPrice, knownContextWindow, priceUsage } from '../../activities/model/prices';

const usage = { inputTokens: 1e6, outputTokens: 1e6, cacheReadTokens: 0, cacheWriteTokens: 0 };
const gpt = { model: 'gpt-4.1', baseURL: 'https://api.openai.com/v1' };
const local = 'http://localhost:11434/v1';

it("prefers the provider's charge, then the given cost, then the table", () => {
  const cost = { input: 1, output: 2 };
  expect(priceUsage({ ...gpt, cost }, { ...usage, costUsd: 0 }).costUsd).toBe(0);
  expect(priceUsage({ ...gpt, cost }, usage).costUsd).toBe(3);
  expect(priceUsage(gpt, usage).costUsd).toBeCloseTo(10);
});

it('prices cached tokens at their own rate, also when they outnumber the rest', () => {
  expect(priceUsage(gpt, { ...usage, cacheReadTokens: 4e6 }).costUsd).toBeCloseTo(12);
});

it.each([
  { model: 'deepseek-v4-pro' },
  { model: 'deepseek-v4-pro', baseURL: 'https://api.deepseek.com', provider: 'openai' },
  { model: 'deepseek-v4-pro', baseURL: local, provider: 'deepseek:deepseek-v4-pro' },
])('knows the price and window of %j', (spec) => {
  expect(hasPrice(spec)).toBe(true);
  expect(priceUsage(spec, usage).costUsd).toBeGreaterThan(0);
  expect(knownContextWindow(spec)).toBeGreaterThan(100_000);
});

it.each([
  { ...gpt, model: 'unheard-of' },
  { model: 'deepseek-r1:8b', baseURL: local },
  { model: 'deepseek-r1:8b', baseURL: local, provider: 'ollama' },
])('guesses nothing for %j', (spec) => {
  expect([hasPrice(spec), priceUsage(spec, usage), knownContextWindow(spec)]).toEqual([false, usage, undefined]);
});

it('has a price for any model of a vendor that reports its charge', () => {
  expect(hasPrice({ model: 'unheard-of', provider: 'openrouter' })).toBe(true);
  expect(hasPrice({ model: 'unheard-of', baseURL: local, vendor: { reportsCost: true } })).toBe(true);
});
