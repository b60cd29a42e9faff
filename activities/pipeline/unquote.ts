type Schema = Record<string, unknown>;

const MAX_DEPTH = 32;
const MAX_FORMS = 200;
const ANY_TYPE = ['string'];

const isObject = (value: unknown): value is Schema =>
  typeof value === 'object' && value !== null && !Array.isArray(value);
const listOf = (value: unknown): unknown[] => (Array.isArray(value) ? value : []);

/** Models often send `"2"`, `"true"` or `"[1]"`. Where the JSON Schema allows no string, this takes what it spells. */
export function unquote(input: Record<string, unknown>, root: Schema): Record<string, unknown> {
  function visit(given: unknown, schemas: unknown[], depth: number): unknown {
    const forms = formsOf(schemas, root);
    if (forms.length === 0 || depth > MAX_DEPTH) return given;
    const value = typeof given === 'string' ? parseAs(given, forms.flatMap(typesOf)) : given;
    const visitPart = (part: unknown, schemaIn: (form: Schema) => unknown) =>
      visit(part, forms.map(schemaIn), depth + 1);
    if (Array.isArray(value)) return value.map((item, index) => visitPart(item, itemSchema(index)));
    if (!isObject(value)) return value;
    return Object.fromEntries(Object.entries(value).map(([name, item]) => [name, visitPart(item, fieldSchema(name))]));
  }
  return visit(input, [root], 0) as Record<string, unknown>;
}

/** The schemas, and all that they refer to or are composed of. */
function formsOf(schemas: unknown[], root: Schema): Schema[] {
  const forms = new Set(schemas.filter(isObject));
  for (const form of forms) {
    const parts = [resolve(form.$ref, root), ...[form.anyOf, form.oneOf, form.allOf].flatMap(listOf)];
    if (forms.size < MAX_FORMS) for (const part of parts.filter(isObject)) forms.add(part);
  }
  return [...forms];
}

function resolve(reference: unknown, root: Schema): unknown {
  if (typeof reference !== 'string' || !reference.startsWith('#')) return undefined;
  const [, ...path] = reference.split('/').map((name) => name.replaceAll('~1', '/').replaceAll('~0', '~'));
  return path.reduce<unknown>((node, name) => (isObject(node) ? node[name] : undefined), root);
}

function typesOf(form: Schema): unknown[] {
  if (form.type !== undefined) return [form.type].flat();
  if ('const' in form || 'enum' in form) return ('const' in form ? [form.const] : listOf(form.enum)).map(typeOf);
  return ['$ref', 'anyOf', 'oneOf', 'allOf'].some((keyword) => keyword in form) ? [] : ANY_TYPE;
}

const typeOf = (value: unknown) => (value === null ? 'null' : Array.isArray(value) ? 'array' : typeof value);

const itemSchema = (index: number) => (form: Schema) => listOf(form.prefixItems ?? form.items)[index] ?? form.items;

const fieldSchema = (name: string) => (form: Schema) =>
  isObject(form.properties) && Object.hasOwn(form.properties, name) ? form.properties[name] : form.additionalProperties;

function parseAs(text: string, types: unknown[]): unknown {
  if (types.includes('string')) return text;
  try {
    const value: unknown = JSON.parse(text, (_name, each: unknown) => {
      // A number this large would lose digits, and so an id would change.
      if (typeof each === 'number' && Math.abs(each) > Number.MAX_SAFE_INTEGER) throw new RangeError();
      return each;
    });
    return types.includes(typeOf(value)) || (Number.isInteger(value) && types.includes('integer')) ? value : text;
  } catch {
    return text;
  }
}
