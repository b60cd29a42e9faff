import { LIMITS } from '../../workflows/contract/limits';
import { head, oneLine } from '../../workflows/support/text';
import { ProxyError } from '../support/http';
import { isObject, type JsonObject } from '../support/json';
import { LlmError, type LlmFailure } from './llm';

const NEVER_CONNECTED: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  ENOTFOUND: 'its host name was not found',
  EAI_AGAIN: 'its host name could not be looked up',
  UND_ERR_CONNECT_TIMEOUT: 'it did not answer in time',
};

const ADVICE: Record<number, string> = {
  401: "Check that the agent's API key is set, and that it is a key for this provider.",
  403: "Check that the agent's API key may use this model, from this region.",
  404: 'Check the model name and the base URL, which usually ends in /v1. For an endpoint with only Chat Completions, set api: "chat".',
};

/** An error in the provider's own words: the body of an HTTP error, or of an event when there is no `response`. */
export class ProviderError extends LlmError {
  readonly rateLimited: boolean;
  readonly remedy: Remedy | undefined;

  constructor(body: unknown, response?: { status: number; headers?: Headers }) {
    const fields = errorFields(body);
    const status = response?.status ?? statusOf(fields);
    const words = quote(fields);
    const gist = head(words, LIMITS.errorText);
    const retryAfterMs = readRetryAfter(response?.headers) ?? waitInBody(fields, gist);
    const failure = classify(status, fields, gist, retryAfterMs !== undefined);
    const what = response ? `answered ${response.status}` : `reported ${status ? `error ${status}` : 'an error'}`;
    const advice = ADVICE[status ?? 0];
    super(`The provider ${what}: ${words}${advice ? `\n${advice}` : ''}`, {
      ...failure,
      ...(retryAfterMs !== undefined && { retryAfterMs }),
    });
    this.rateLimited = status === 429 && failure.fault === 'transient';
    this.remedy = remedyFor(status, fields, gist, failure);
  }
}

/** Gemini wraps its error in a list, vLLM leaves out the `error` key, and Ollama's error is a string. */
function errorFields(body: unknown): JsonObject {
  const outer: unknown = Array.isArray(body) ? body[0] : body;
  const inner = isObject(outer) ? (outer.error ?? outer) : outer;
  return isObject(inner) ? inner : { message: inner ?? '' };
}

function quote(fields: JsonObject): string {
  const asText = (value: unknown) => (typeof value === 'string' ? value : JSON.stringify(value));
  // OpenRouter's own message is often just "Provider returned error".
  const upstream = isObject(fields.metadata) && fields.metadata.raw ? ` (${asText(fields.metadata.raw)})` : '';
  return oneLine(asText(fields.message ?? fields.detail ?? fields) + upstream, Infinity) || '(no message)';
}

function readRetryAfter(headers: Headers | undefined): number | undefined {
  const [milliseconds, after] = [headers?.get('retry-after-ms'), headers?.get('retry-after')];
  const readings = [Number(milliseconds || NaN), Number(after || NaN) * 1000, Date.parse(after ?? '') - Date.now()];
  const wait = readings.find(Number.isFinite);
  return wait === undefined ? undefined : Math.max(0, Math.ceil(wait));
}

/** Google's errors have a list of details. */
const detailsOf = ({ details }: JsonObject) => (Array.isArray(details) ? details.filter(isObject) : []);

/** Gemini sends no header, and an error inside a stream can have none. */
function waitInBody(fields: JsonObject, words: string): number | undefined {
  const delay = detailsOf(fields).find(({ retryDelay }) => retryDelay)?.retryDelay;
  const wait = typeof delay === 'string' ? delay : /(?:retry|try again) in (\d[\d.hms]*)/i.exec(words)?.[1];
  const parts = [...(wait ?? '').matchAll(/(\d+(?:\.\d+)?)(ms|[hms])/g)];
  const unitMs: Record<string, number> = { ms: 1, s: 1000, m: 60_000, h: 3_600_000 };
  return (
    Math.ceil(parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (unitMs[unit] ?? 0), 0)) || undefined
  );
}

/** Names a network failure by its code, since Node's own message holds the address. */
export function connectionError(error: unknown): LlmError {
  if (error instanceof ProxyError) return new LlmError(error.message, { fault: 'transient', unsent: true });
  let cause = isObject(error) ? error : {};
  while (typeof cause.code !== 'string' && isObject(cause.cause)) cause = cause.cause;
  const code = String(cause.code ?? cause.message);
  const unreachable = cause.syscall === 'connect' || /CERT|SELF_SIGNED|UNABLE_TO_VERIFY|WRONG_VERSION/.test(code);
  const reason = NEVER_CONNECTED[code] ?? (unreachable ? 'no connection could be made' : undefined);
  if (!reason) return new LlmError(`The connection to the provider broke (${code}).`, { fault: 'transient' });
  return new LlmError(
    `The provider could not be reached: ${reason} (${code}). Check the base URL, and that the server is up.`,
    { fault: 'transient', unsent: true },
  );
}

/** An error inside a stream has no HTTP status, so its code or type stands for one. */
const STATUS_OF_CODE = new Map([
  ['invalid_request_error', 400],
  ['invalid_prompt', 400],
  ['authentication_error', 401],
  ['invalid_api_key', 401],
  ['billing_error', 402],
  ['permission_error', 403],
  ['not_found_error', 404],
  ['request_too_large', 413],
  ['rate_limit_error', 429],
  ['rate_limit_exceeded', 429],
  ['server_error', 500],
  ['server_is_overloaded', 503],
]);

/** These too stand for a 400. */
const REFUSED_CODE = /policy|data_residency|image|content_filter/;
/** Another model may have other rules on these subjects. */
const DECLINED_CODE = /^((bio|cyber)_policy|content_(filter|policy_violation))$/;
const DECLINED_WORDS = /content filter|\bmoderation\b/i;
const SPENT_CODE = /^(insufficient_quota|credit_balance_exhausted)$|(spend|usage)_limit_(reached|exceeded)$/;
/** Anthropic reports spent credit in these words, as a 400 with no code. */
const SPENT_WORDS = /credit balance is too low|reached your specified .{0,20}usage limits/i;
const OVERFLOW_CODE = /context_(length|window|size)|(prompt|input)_too_(long|large)|tokens_limit_reached/;

// Each server words an overflow in its own way, so these match the idea: what was sent, against a limit.
const WINDOW = /context[ _-]?(length|window|size|limit)|(available|model's) context|n_ctx|(model|seq\w*)[ _]len/i;
const INPUT = /\b(prompt|inputs?|conversation|messages)(\b(?![.[]\w)|_tokens|_length)/i;
/** OpenRouter's bare "Token limit reached" is about the output. */
const AMOUNT = /\btokens?\b(?! limit reached)|\b(request|payload|body)\b.{0,20}too (large|big)/i;
const AGAINST_LIMIT =
  /exceed|too (long|large|big|many)|(longer|larger|greater|more) than|maximum|\b(max|limit)\b|only \d|at most|length should be|must (be|have) (<|less|fewer)|reduce|overflow|(not|n't) fit|\d ?> ?\d/i;
const OUTPUT = /max_(new_|output_|completion_)?tokens|(output|completion) ?tokens|budget_tokens/i;
const ANOTHER_LIMIT =
  /rate.?limit|too many requests|per (min|hour|day)|quota|credit|budget|billing|deadline|timed? ?out|retries|concurren|capacity|queue|api.key/i;
const ANOTHER_FIELD = /\btools?\b|schema|^Invalid '|cache_control|\bimage/i;

function statusOf({ code, status, type }: JsonObject): number | undefined {
  const given = [code, status].map(Number).find((number) => number >= 400 && number < 600);
  const ofCode = (name: string) => STATUS_OF_CODE.get(name) ?? (REFUSED_CODE.test(name) ? 400 : undefined);
  return given ?? ofCode(String(code)) ?? ofCode(String(type));
}

/** `words` is what the provider said, and `mayWait` is whether it said when to try again. */
function classify(status: number | undefined, fields: JsonObject, words: string, mayWait: boolean): LlmFailure {
  const codes = [fields.type, fields.code, isObject(fields.details) && fields.details.error_code].map(String);
  const hasCode = (pattern: RegExp) => codes.some((code) => pattern.test(code));
  // Gemini answers a wrong key with a 400, and Bedrock an old token with a 403.
  if (
    status === 401 ||
    (status === 403 && /token.{0,40}expired/i.test(words)) ||
    /^API key (not valid|expired)|pass a valid API key/i.test(words)
  ) {
    return { fault: 'permanent', keyRefused: true };
  }
  // Gemini names a delay of seconds even for a quota that lasts until midnight.
  const isDaily =
    JSON.stringify(detailsOf(fields)).includes('PerDay') ||
    (!mayWait && /per.day/i.test(words) && !/per.(sec|min)/i.test(words));
  if (status === 429 && isDaily) return { fault: 'permanent', quotaSpent: true };
  if (hasCode(DECLINED_CODE) || ([400, 403].includes(status ?? 0) && DECLINED_WORDS.test(words)))
    return { fault: 'permanent', declined: true };
  if (hasCode(SPENT_CODE) || (status === 402 && !mayWait) || (status === 400 && SPENT_WORDS.test(words))) {
    return { fault: 'permanent', quotaSpent: true };
  }
  if (status === 429) return { fault: passesRateLimitAlone(words) ? 'overflow' : 'transient' };
  if (status === 413 || hasCode(OVERFLOW_CODE) || (status !== 402 && saysOverflow(words))) return { fault: 'overflow' };
  const passing = status === undefined || status >= 500 || [402, 408, 409].includes(status);
  return { fault: passing ? 'transient' : 'permanent' };
}

function saysOverflow(words: string): boolean {
  if (!AGAINST_LIMIT.test(words)) return false;
  if (WINDOW.test(words) || (/\b(input|prompt) tokens?\b/i.test(words) && !ANOTHER_LIMIT.test(words))) return true;
  if (ANOTHER_LIMIT.test(words) || ANOTHER_FIELD.test(words)) return false;
  return INPUT.test(words) || (AMOUNT.test(words) && !OUTPUT.test(words));
}

/** No wait helps a request that has more tokens than a whole minute allows. */
function passesRateLimitAlone(words: string): boolean {
  const figure = (name: string) =>
    Number(new RegExp(`${name}:? (\\d[\\d,]*)`, 'i').exec(words)?.[1]?.replace(/,/g, ''));
  return /token/i.test(words) && (figure('requested') > figure('limit') || /request (is )?too large/i.test(words));
}

type Remedy = 'dropReasoning' | 'dropRoom' | 'dropImages' | 'dropConstraints' | 'dropMarks' | 'askAgain';

const BOTCHED_CALL = /tool_use_failed|output_parse_failed|malformed.(function|tool).call|error parsing tool call/i;
const BAD_REASONING = /encrypted.content|different conversation|invalid.{0,30}signature|thinking.{0,80}be modified/i;
/** Local servers turn each tool's schema into a grammar, which holds only simple patterns and small bounds. */
const BAD_SCHEMA = /schema conversion|grammar|init(ialize)? samplers/i;
const BAD_IMAGE = /image|\bvision|multi-?modal/i;
/** On Chat Completions a mark needs a list of parts, where some gateways take only a string. */
const BAD_MARKS = /cache_control|prompt.cach(e_options|ing)|\bttl\b|\bcontent\b.{0,80}\bstring\b/i;

/** What a refused request can do without, or `askAgain` where the fault is in the model's own output. */
function remedyFor(status: number | undefined, { code }: JsonObject, words: string, failure: LlmFailure) {
  const remedies: [RegExp, Remedy, boolean][] = [
    [BOTCHED_CALL, 'askAgain', true],
    [BAD_REASONING, 'dropReasoning', failure.fault === 'permanent'],
    [BAD_SCHEMA, 'dropConstraints', failure.fault === 'permanent' || status === 500],
    // llama.cpp answers 500 when it has no projector for images.
    [BAD_IMAGE, 'dropImages', failure.fault === 'permanent' || (status === 500 && /not supported/.test(words))],
    [BAD_MARKS, 'dropMarks', failure.fault === 'permanent'],
    [OUTPUT, 'dropRoom', failure.fault === 'permanent'],
  ];
  return remedies.find(([pattern, , applies]) => applies && pattern.test(`${String(code)} ${words}`))?.[1];
}
