import { setTimeout as sleep } from 'node:timers/promises';
import type { z } from 'zod';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { RunFault } from '../support/failures';
import { fetchCause, httpFetch } from '../support/http';
import { parseJson } from '../support/json';
import { addSecret, scrub } from '../support/secrets';
import { type Forge, readToken } from './forge';
import { type ForgeProtocol, protocolOf } from './protocols';

const ANSWER_TIMEOUT_MS = 60_000;
const RATE_LIMIT = { waits: 3, shortestMs: 1000, usualMs: 60_000, longestMs: 120_000 };

/** The forge will not do it, however often it is asked. */
export class Refusal extends RunFault {
  constructor(
    message: string,
    readonly status: number,
  ) {
    super(message);
  }
}

export interface ApiCall<Value> {
  /** Completes "The forge refused to …". */
  purpose: string;
  method?: string;
  path: string;
  json?: object;
  schema: z.ZodType<Value>;
}

interface Answer {
  status: number;
  headers: Headers;
  text: string;
}

/** Calls a forge. Any error but a `Refusal` may pass, so the call is worth another try. */
export class ForgeApi {
  readonly protocol: ForgeProtocol;
  private readonly token: string;
  private readonly name: string;

  constructor(
    private readonly forge: Forge,
    private readonly signal: AbortSignal,
    private readonly onWait: (reason: string | undefined) => void,
  ) {
    this.protocol = protocolOf(forge);
    this.name = `The forge at ${new URL(forge.apiUrl).host}`;
    this.token = addSecret(readToken(forge), this.name) ?? '';
  }

  async call<Value>(call: ApiCall<Value>): Promise<{ value: Value; hasNextPage: boolean }> {
    const answer = await this.sendWithinRateLimit(call);
    if (answer.status >= 300) throw this.failure(call, answer);
    const parsed = call.schema.safeParse(parseJson(answer.text));
    if (!parsed.success) {
      const message = `${this.name} did not answer as ${this.forge.kind} does. Check its \`kind\` and \`apiUrl\`.`;
      throw new Error(`${message} ${this.wordsOf(answer)}`);
    }
    const { headers } = answer;
    const hasNextPage = /rel="?next\b/.test(headers.get('link') ?? '') || Boolean(headers.get('x-next-page'));
    return { value: parsed.data, hasNextPage };
  }

  private async sendWithinRateLimit(call: ApiCall<unknown>): Promise<Answer> {
    for (let waits = 0; ; waits++) {
      const answer = await this.send(call);
      const pauseMs = rateLimitPause(answer);
      if (pauseMs === undefined) return answer;
      const reason = `${this.name} has a rate limit, which ends in ${Math.ceil(pauseMs / 1000)} s.`;
      if (pauseMs > RATE_LIMIT.longestMs || waits === RATE_LIMIT.waits) {
        throw new Error(`${reason} ${this.wordsOf(answer)}`);
      }
      this.onWait(reason);
      await sleep(pauseMs, undefined, { signal: this.signal }).finally(() => this.onWait(undefined));
    }
  }

  private async send({ method = 'GET', path, json }: ApiCall<unknown>): Promise<Answer> {
    try {
      const response = await httpFetch(this.forge.apiUrl + path, {
        method,
        headers: {
          'user-agent': 'cyberine-loop',
          ...(json && { 'content-type': 'application/json' }),
          ...this.protocol.headers(this.token),
        },
        body: json && JSON.stringify(json),
        redirect: 'manual',
        signal: AbortSignal.any([this.signal, AbortSignal.timeout(ANSWER_TIMEOUT_MS)]),
      });
      return { status: response.status, headers: response.headers, text: await response.text() };
    } catch (error) {
      this.signal.throwIfAborted();
      const detail = fetchCause(error) ?? errorMessage(error);
      throw new Error(`${this.name} did not answer: ${this.quote(detail)}`, { cause: error });
    }
  }

  private failure({ purpose }: ApiCall<unknown>, answer: Answer): Error {
    const { status, headers } = answer;
    const { project, tokenEnv } = this.forge;
    const words = this.wordsOf(answer);
    if (status === 408 || status >= 500) return new Error(`${this.name} failed to ${purpose}. ${words}`);
    if (status < 400) {
      const place = this.quote((headers.get('location') ?? 'another address').replace(/[?#].*/, ''));
      const advice = "If the project has moved, give the repo's new address. Otherwise check the forge's `apiUrl`.";
      return new Refusal(
        `${this.name} redirects ${project} to ${place}, where its token is not sent. ${advice}`,
        status,
      );
    }
    // A forge answers 404 for a private project that the token cannot see.
    const advice = [401, 403, 404].includes(status) ? ` Check that ${tokenEnv} may write to the project.` : '';
    return new Refusal(`${this.name} refused to ${purpose} in ${project}. ${words}${advice}`, status);
  }

  private wordsOf({ status, text }: Answer): string {
    const { message, errors, error, error_description } = Object(parseJson(text)) as Record<string, unknown>;
    const said = [message, errors, error, error_description].flat().filter(Boolean).map(describe).join('; ');
    return `HTTP ${status}: ${this.quote(said || text) || 'no reason given'}`.replace(/\.?$/, '.');
  }

  private quote(text: string): string {
    return oneLine(scrub(text, this.name).replace(/\p{Cc}/gu, ' '), 500);
  }
}

function describe(problem: unknown): string {
  const { message = problem } = Object(problem) as { message?: unknown };
  return typeof message === 'string' ? message : JSON.stringify(message);
}

/** How long to wait, if the answer is a rate limit. GitHub gives some of those the status of a refusal. */
function rateLimitPause({ status, headers, text }: Answer): number | undefined {
  const retryAfter = headers.get('retry-after');
  const header = (name: string) => headers.get(`x-ratelimit-${name}`) ?? headers.get(`ratelimit-${name}`);
  const usedUp = header('remaining') === '0';
  const signs = retryAfter !== null || usedUp || /rate limit|submitted too quickly/i.test(text);
  if (status !== 429 && !([403, 422].includes(status) && signs)) return undefined;
  // The forge's clock may differ from ours.
  const now = Date.parse(headers.get('date') ?? '') || Date.now();
  const pauses = [
    Number(retryAfter ?? NaN) * 1000,
    Date.parse(retryAfter ?? '') - now,
    usedUp ? Number(header('reset') ?? NaN) * 1000 - now : NaN,
  ];
  return Math.max(RATE_LIMIT.shortestMs, pauses.find(Number.isFinite) ?? RATE_LIMIT.usualMs);
}
