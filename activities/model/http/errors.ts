import { LIMITS } from '../../../workflows/contract/limits';
import { head, oneLine } from '../../../workflows/contract/text';
import { ProxyError } from '../../support/http';
import { LlmError } from '../llm';
import { isObject, type JsonObject } from '../json';
import { classify, remedyFor, statusOf } from './faults';

const NEVER_CONNECTED: Record<string, string> = {
  ECONNREFUSED: 'the connection was refused',
  ENOTFOUND: 'its host name was not found',
  EAI_AGAIN: 'its host name could not be looked up',
  UND_ERR_CONNECT_TIMEOUT: 'it did not answer in time',
  'bad port': 'its port is one that HTTP clients block',
};

const ADVICE: Record<number, string> = {
  401: "Check that the agent's API key is set, and that it is a key for this provider.",
  403: "Check that the agent's API key may use this model, from this region.",
  404: 'Check the model name and the base URL, which usually ends in /v1.',
};

/** An error in the provider's own words: the body of an HTTP error, or of an event when there is no `response`. */
export class ProviderError extends LlmError {
  readonly rateLimited: boolean;
  readonly remedy: ReturnType<typeof remedyFor>;

  constructor(body: unknown, response?: { status: number; headers?: Headers }) {
    const fields = errorFields(body);
    const status = response?.status ?? statusOf(fields);
    const retryAfterMs = readRetryAfter(response?.headers);
    const words = quote(fields);
    const gist = head(words, LIMITS.errorText);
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
