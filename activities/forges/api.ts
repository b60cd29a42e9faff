import { setTimeout as sleep } from 'node:timers/promises';
import type { z } from 'zod';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { RunFault } from '../support/failures';
import { fetchCause, httpFetch } from '../support/http';
import { parseJson } from '../support/json';
import { addSecret, scrub } from '../support/secrets';
import { outlasting } from '../workspaces/git/run';
import { type Forge, readToken } from './forge';
import { type ForgeProtocol, protocolOf } from './protocols';

const ANSWER_TIMEOUT_MS = 60_000;
/** GitHub's limits last up to an hour, and an activity may take two. */
const PATIENCE_MS = 100 * 60_000;
const USUAL_LIMIT_MS = 60_000;
/** GitLab learns of a pushed branch in the background, and until then refuses a request for it. */
const UNSEEN_BRANCH = { words: /source.branch.*does not exist/i, pauseMs: 15_000, patienceMs: 5 * 60_000 };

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
  /** Takes the place of the forge's `apiUrl`. */
  root?: string;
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
  /** A write has been sent, so a cancel leaves each call some seconds in which to learn what came of it. */
  private hasWritten = false;
  private waitedMs = 0;
  private readonly token: string;
  private readonly name: string;

  constructor(
    readonly forge: Forge,
    private readonly signal: AbortSignal,
    /** Hears the reason when a wait begins, and `undefined` when it ends. Without it, nothing is waited for. */
    private readonly onWait?: (reason: string | undefined) => void,
  ) {
    this.protocol = protocolOf(forge);
    this.name = `The forge at ${new URL(forge.apiUrl).host}`;
    this.token = addSecret(readToken(forge), this.name) ?? '';
  }

  get tokenAdvice(): string {
    return `Check that ${this.forge.tokenEnv} has not expired and may write to the project. It needs ${this.protocol.scopes}.`;
  }

  async call<Value>(call: ApiCall<Value>): Promise<{ value: Value; hasNextPage: boolean; headers: Headers }> {
    const answer = await this.sendPatiently(call);
    if (answer.status >= 300) throw this.failure(call, answer);
    const parsed = call.schema.safeParse(parseJson(answer.text));
    if (!parsed.success) {
      const message = `${this.name} did not answer as ${this.forge.kind} does. Check its \`kind\` and \`apiUrl\`.`;
      throw new Error(`${message} ${this.wordsOf(answer)}`);
    }
    const { headers } = answer;
    const hasNextPage = /rel="?next\b/.test(headers.get('link') ?? '') || Boolean(headers.get('x-next-page'));
    return { value: parsed.data, hasNextPage, headers };
  }

  private async sendPatiently(call: ApiCall<unknown>): Promise<Answer> {
    for (let backoffMs = 1000; ; backoffMs *= 2) {
      const answer = await this.send(call);
      const limitMs = rateLimitPause(answer);
      const isUnseen = [400, 422].includes(answer.status) && UNSEEN_BRANCH.words.test(answer.text);
      if (limitMs === undefined && !(isUnseen && this.waitedMs < UNSEEN_BRANCH.patienceMs)) return answer;
      const pauseMs = Math.max(limitMs ?? 0, Math.min(backoffMs, UNSEEN_BRANCH.pauseMs));
      const reason = isUnseen
        ? `${this.name} has not seen the pushed branch yet.`
        : `${this.name} has a rate limit, which ends in ${Math.ceil(pauseMs / 1000)} s.`;
      if (!this.onWait || (this.waitedMs += pauseMs) > PATIENCE_MS)
        throw new Error(`${reason} ${this.wordsOf(answer)}`);
      this.onWait(reason);
      await sleep(pauseMs, undefined, { signal: this.signal }).finally(() => this.onWait?.(undefined));
    }
  }

  private async send({ method = 'GET', root = this.forge.apiUrl, path, json }: ApiCall<unknown>): Promise<Answer> {
    if (!this.hasWritten) this.signal.throwIfAborted();
    this.hasWritten ||= method !== 'GET';
    const cancel = this.hasWritten ? outlasting(AbortSignal.any([this.signal])) : this.signal;
    try {
      const response = await httpFetch(root + path, {
        method,
        headers: {
          'user-agent': 'cyberine-loop',
          ...(json && { 'content-type': 'application/json' }),
          ...this.protocol.headers(this.token),
        },
        body: json && JSON.stringify(json),
        redirect: 'manual',
        signal: AbortSignal.any([cancel, AbortSignal.timeout(ANSWER_TIMEOUT_MS)]),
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
    const { project } = this.forge;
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
    const isAboutRights = [401, 403, 404].includes(status) || /refs are readable|collaborator/i.test(words);
    const advice = isAboutRights ? ` ${this.tokenAdvice}` : '';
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
  return pauses.find(Number.isFinite) ?? USUAL_LIMIT_MS;
}
