import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { RunFault } from '../support/failures';
import { fetchCause, httpFetch } from '../support/http';
import { parseJson } from '../support/json';
import { addSecret, scrub } from '../support/secrets';
import { outlasting } from '../workspaces/git/run';
import { type Forge, readToken, tokenSourceOf } from './forge';
import { type ForgeProtocol, protocolOf } from './protocols';

const ANSWER_TIMEOUT_MS = 60_000;
const MAX_PAGES = 1000;
const MAX_LOG_LENGTH = 6_000_000;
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

/** The forge takes no call until that time has passed. */
export class RateLimited extends Error {
  constructor(
    message: string,
    readonly retryAfterMs: number,
  ) {
    super(message);
  }
}

/** For `catch`, where the caller can do without the answer. An outage or an expired token still throws. */
export function unlessRefused(error: unknown): undefined {
  if (!(error instanceof Refusal) || error.status === 401) throw error;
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

type Sending = Omit<ApiCall<unknown>, 'purpose' | 'schema'> & { read?: (response: Response) => Promise<string> };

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
  private readonly name: string;

  constructor(
    readonly forge: Forge,
    private readonly signal: AbortSignal,
    /** Hears the reason when a wait begins, and `undefined` when it ends. Without it, nothing is waited for. */
    private readonly onWait?: (reason: string | undefined) => void,
  ) {
    this.protocol = protocolOf(forge);
    this.name = `The forge at ${new URL(forge.apiUrl).host}`;
  }

  get tokenAdvice(): string {
    return `Check that ${tokenSourceOf(this.forge)} has not expired and may write to the project. It needs ${this.protocol.scopes}.`;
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

  /** Every page of a list. `untilEmpty` is for a list whose answers do not say that there is more. */
  async list<Value>(call: ApiCall<Value[]>, query: Record<string, string>, untilEmpty = false): Promise<Value[]> {
    const found: Value[] = [];
    for (let page = 1; page <= MAX_PAGES; page++) {
      // The address in the `Link` header is not used, as it may lead to another host.
      const path = `${call.path}?${new URLSearchParams({ ...query, page: String(page) }).toString()}`;
      const { value, hasNextPage } = await this.call({ ...call, path });
      found.push(...value);
      if (!(hasNextPage || untilEmpty) || value.length === 0) break;
    }
    return found;
  }

  /** Undefined if GitHub refuses. Its GraphQL reports that, and a rate limit too, in an answer with the status 200. */
  async graphql<Data>(purpose: string, query: string, variables: object, data: z.ZodType<Data>) {
    const errors = z.array(z.object({ type: z.string().optional() })).optional();
    const schema = z.object({ data: z.unknown().optional(), errors });
    const call = { root: this.forge.apiUrl.replace(/\/v3$/, ''), path: '/graphql', json: { query, variables } };
    const answer = await this.call({ purpose, method: 'POST', ...call, schema }).catch(unlessRefused);
    if (answer?.value.errors?.some(({ type }) => type?.startsWith('RATE_LIMIT'))) {
      const pauseMs = rateLimitPause({ status: 429, headers: answer.headers, text: '' });
      throw new RateLimited(`${this.name} has a rate limit on GraphQL.`, pauseMs ?? USUAL_LIMIT_MS);
    }
    return answer?.value.errors ? undefined : data.safeParse(answer?.value.data).data;
  }

  /** The end of a log, or nothing if it cannot be had. The forge may redirect to the place where it is stored. */
  async log(path: string): Promise<string> {
    const { status, headers, text } = await this.sendPatiently({ path, read: endOf });
    const place = status < 400 && URL.parse(headers.get('location') ?? '');
    return status < 300 ? text : place ? this.readPublic(place.href) : '';
  }

  /** The end of what an address gives to anyone, or nothing. The token is not sent. */
  async readPublic(url: string): Promise<string> {
    const signal = AbortSignal.any([this.signal, AbortSignal.timeout(ANSWER_TIMEOUT_MS)]);
    const read = async (response: Response) => ({ isOk: response.ok, text: await endOf(response) });
    const answer = await httpFetch(url, { redirect: 'manual', signal })
      .then(read)
      .catch(() => this.signal.throwIfAborted());
    return answer?.isOk ? answer.text : '';
  }

  private async sendPatiently(call: Sending): Promise<Answer> {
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
        throw new RateLimited(`${reason} ${this.wordsOf(answer)}`, pauseMs);
      this.onWait(reason);
      await sleep(pauseMs, undefined, { signal: this.signal }).finally(() => this.onWait?.(undefined));
    }
  }

  private async send({ method = 'GET', root = this.forge.apiUrl, path, json, read }: Sending): Promise<Answer> {
    if (!this.hasWritten) this.signal.throwIfAborted();
    this.hasWritten ||= method !== 'GET';
    const cancel = this.hasWritten ? outlasting(AbortSignal.any([this.signal])) : this.signal;
    const signal = AbortSignal.any([cancel, AbortSignal.timeout(ANSWER_TIMEOUT_MS)]);
    const token = addSecret(await readToken(this.forge, signal), this.name) ?? '';
    try {
      const response = await httpFetch(root + path, {
        method,
        headers: {
          'user-agent': 'cyberine-loop',
          ...(json && { 'content-type': 'application/json' }),
          ...this.protocol.headers(token),
        },
        body: json && JSON.stringify(json),
        redirect: 'manual',
        signal,
      });
      return { status: response.status, headers: response.headers, text: await (read?.(response) ?? response.text()) };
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

async function endOf({ body }: Response): Promise<string> {
  let text = '';
  for await (const part of body?.pipeThrough(new TextDecoderStream()) ?? []) {
    text += part;
    if (text.length > 1.5 * MAX_LOG_LENGTH) text = text.slice(-MAX_LOG_LENGTH);
  }
  return text.slice(-MAX_LOG_LENGTH);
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
