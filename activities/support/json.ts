export type JsonObject = Record<string, unknown>;

export function isObject(value: unknown): value is JsonObject {
  return typeof value === 'object' && value !== null && !Array.isArray(value);
}

/** Undefined when the text is not JSON. */
export function parseJson(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

export function isObjectText(text: string): boolean {
  return text.trimEnd().endsWith('}') && isObject(parseJson(text));
}

export function mapValues(object: JsonObject, change: (value: unknown) => unknown): JsonObject {
  return Object.fromEntries(Object.entries(object).map(([key, value]) => [key, change(value)]));
}

export function withoutNulls(json: unknown): unknown {
  return isObject(json) ? Object.fromEntries(Object.entries(json).filter(([, value]) => value !== null)) : json;
}

/** A copy with U+FFFD for each lone surrogate, which providers refuse as invalid JSON. */
export function wellFormed(value: unknown): unknown {
  if (typeof value === 'string') return value.toWellFormed();
  if (Array.isArray(value)) return value.map(wellFormed);
  return isObject(value) ? mapValues(value, wellFormed) : value;
}
