import { setTimeout as sleep } from 'node:timers/promises';
import { startScriptedModel } from '../support/scripted-model';
import { chance } from './random';
import { numberOf } from './workload';

const FAULT_RATE = 0.1;
const FAULTS = [
  { status: 429, headers: { 'retry-after': '1' } },
  { status: 429 },
  { status: 503 },
  { text: 'Half a', fault: 'reset' },
  { text: 'Half a', fault: 'close' },
];
const VENDORS = [
  { api: 'chat', provider: 'deepseek', dialect: 'deepseek' },
  { api: 'responses', provider: 'openai', dialect: 'openai' },
  { api: 'messages', provider: 'anthropic', dialect: 'generic' },
];
export const APIS = VENDORS.map(({ api }) => api);
export const PRICE = { input: 1, output: 2 };
/** As many as send a turn to the fallback. */
const OUTAGE_ATTEMPTS = 3;

/**
 * A scripted endpoint for each API, which plays every agent and fails now and then. A task is `RUN ROLE.`. In one run
 * of five, the agent's own model is also down for the root's first or second turn. `hear(run, request)` sees every
 * request, and `replyOf` gives the step for one that does not fail.
 */
export async function startProvider({ seed, paceMs, replyOf, hear }) {
  const asked = new Map();
  const books = new Map();
  /** While there is a `revoked` key, it still serves a run's first turn, where a refusal is meant to fail the run. */
  const keys = { current: 'sk-chaos-key-1', revoked: undefined, refusals: 0 };

  function bookOf(run) {
    if (!books.has(run)) books.set(run, { received: 0, faults: 0, answers: [] });
    return books.get(run);
  }

  async function script(request) {
    const { api, body, headers, task, turn, signal } = request;
    const [, run, role] = /^([rt]\d+) ([a-z-]+)\./.exec(task);
    const book = bookOf(run);
    book.received++;
    hear?.(run, request);
    const key = headers['x-api-key'] ?? headers.authorization?.replace('Bearer ', '');
    if (key !== keys.current && !(key === keys.revoked && role === 'root' && turn === 1)) {
      keys.refusals++;
      return { status: 401, error: `Incorrect API key provided: ${key}` };
    }
    const step = `${run}-${role}-${turn}`;
    const attempt = (asked.get(step) ?? 0) + 1;
    asked.set(step, attempt);
    const token = `edit-${step}-${attempt}`;
    await sleep(chance(seed, `${token} wait`) * paceMs);

    const isDown = role === 'root' && turn <= 2 && turn === numberOf(run) % 10 && attempt <= OUTAGE_ATTEMPTS;
    if (isDown || chance(seed, `${token} fails`) < FAULT_RATE) {
      book.faults++;
      return isDown ? { status: 503 } : FAULTS[Math.floor(chance(seed, `${token} how`) * FAULTS.length)];
    }
    const reply = await replyOf({ run, role, turn, token, request });
    if (!signal.aborted) book.answers.push({ api, model: body.model, token, usage: reply.usage });
    return { ...reply, reasoning: reply.calls ? 'Next step.' : 'All done.' };
  }

  const endpoints = await Promise.all(
    VENDORS.map(({ dialect }) => startScriptedModel(script, { dialect, keepRequests: false })),
  );

  /** An agent whose fallback speaks the next API. Its key is in the file `key`, beside the config. */
  function agentOn(api, options) {
    const modelAt = (index, model) => {
      const { api, provider } = VENDORS[index];
      const { baseURL } = endpoints[index];
      return { api, provider, model, baseURL, apiKeyFile: 'key', cost: PRICE };
    };
    const index = APIS.indexOf(api);
    return { ...modelAt(index, 'own'), fallbacks: [modelAt((index + 1) % APIS.length, 'fallback')], ...options };
  }

  return {
    agentOn,
    keys,
    bookOf,
    rejected: () => endpoints.flatMap(({ rejected }) => rejected),
    close: () => Promise.all(endpoints.map((endpoint) => endpoint.close())),
  };
}
