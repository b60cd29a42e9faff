import Ajv from 'ajv';
import addFormats from 'ajv-formats';

const FILLERS = { integer: 1, number: 1, boolean: false, array: [], object: {} };
const TEXTS = { 'date-time': '2020-01-01T00:00:00Z', uri: 'https://example.com/', email: 'a@example.com' };

/** Holds values to JSON Schemas. `named` has those that a `$ref` names. */
export function describedBy(named) {
  const options = { strict: false, logger: false, inlineRefs: false, validateSchema: false, code: { optimize: false } };
  const ajv = addFormats(new Ajv(options));
  for (const [name, schema] of named)
    if (/^[\w-]+$/.test(name) && typeof schema === 'object') ajv.addSchema(schema, name);

  /** Adds the required fields that a mock has no use for, and throws on a field that the schema lacks. */
  function filled(schema, value, at) {
    if (schema.$ref) return filled(named.get(schema.$ref), value, at);
    if (value === null) return null;
    if (schema.anyOf && !schema.properties) {
      const problems = [];
      for (const choice of schema.anyOf) {
        try {
          return held(choice, value, at);
        } catch (error) {
          problems.push(error.message);
        }
      }
      throw new Error(problems.join(' | '));
    }
    if (schema.type === 'null' && value === undefined) return null;
    value ??= schema.enum?.[0] ?? FILLERS[schema.type] ?? TEXTS[schema.format] ?? '';
    if (Array.isArray(value)) return value.map((item) => filled(schema.items ?? {}, item, at));
    if (!schema.properties || typeof value !== 'object') return value;
    const given = Object.keys(value).filter((key) => value[key] !== undefined);
    const unknown = given.find((key) => !schema.properties[key]);
    if (unknown) throw new Error(`${at} has no field ${unknown}`);
    const keys = new Set([...given, ...(schema.required ?? [])]);
    return Object.fromEntries(
      [...keys].map((key) => [key, filled(schema.properties[key] ?? {}, value[key], `${at}.${key}`)]),
    );
  }

  function check(schema, value, at) {
    if (!ajv.validate(schema, value)) throw new Error(ajv.errorsText(ajv.errors, { dataVar: at }));
    return value;
  }
  const held = (schema, value, at) => check(schema, filled(schema, value, at), at);

  return {
    /** Gives the answer, complete. */
    answer: held,
    /** Nothing is added to a request. */
    request: (schema, value, at) => held(schema, check(schema, value, at), at),
  };
}
