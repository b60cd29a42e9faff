import { existsSync } from 'node:fs';
import { isAbsolute } from 'node:path';
import { unescape } from 'node:querystring';

const SECRET_NAME = /key|token|secret|pass|auth|credential|cookie/i;
/** Shorter values, such as `true` or `production`, turn up in ordinary output, which hiding them would garble. */
const MIN_LENGTH = { secretName: 6, otherName: 12, urlSegment: 20 };

/** The values that one server was given and that nobody else may see. */
export class Secrets {
  private readonly spellings = new Set<string>();

  add(name: string, value: string): void {
    if (isAbsolute(value) && existsSync(value)) return;
    if (URL.canParse(value)) this.addUrl(new URL(value));
    const credential = /^(?:Bearer|Basic|Token)\s+(.+)/i.exec(value)?.[1];
    if (credential) this.add('token', credential);
    if (value.length < (SECRET_NAME.test(name) ? MIN_LENGTH.secretName : MIN_LENGTH.otherName)) return;
    this.spellings.add(value).add(JSON.stringify(value).slice(1, -1)).add(encodeURIComponent(value.toWellFormed()));
  }

  addUrl(url: URL): void {
    this.add('username', unescape(url.username));
    this.add('password', unescape(url.password));
    for (const [name, value] of url.searchParams) this.add(name, value);
    for (const segment of url.pathname.split('/')) {
      if (segment.length >= MIN_LENGTH.urlSegment) this.spellings.add(segment);
    }
  }

  redact(text: string): string {
    // Longest first, as one secret may hold another.
    const spellings = [...this.spellings].sort((a, b) => b.length - a.length);
    return spellings.reduce((rest, secret) => rest.replaceAll(secret, '[redacted]'), text);
  }

  redactJson<T>(json: T): T {
    const redactString = (_key: string, value: unknown) => (typeof value === 'string' ? this.redact(value) : value);
    return JSON.parse(JSON.stringify(json, redactString)) as T;
  }
}
