import { isDeepStrictEqual } from 'node:util';
import { isObject, mapValues, type JsonObject } from './json';

const NAMED_SCHEMAS = ['properties', 'patternProperties', '$defs', 'definitions'];
const NESTED_SCHEMAS = ['items', 'prefixItems', 'additionalProperties', 'anyOf', 'oneOf', 'allOf'];

/** A tool's JSON Schema in a form that providers take. It may allow more than the original: the tool still validates. */
export function portableSchema(schema: JsonObject): JsonObject {
  const { $schema, $ref, anyOf, oneOf, allOf, not, enum: choices, ...root } = schema;
  const resolve = (list: unknown) => asList(list).map((branch) => dereference(branch, schema));
  const always = [root, ...resolve($ref && { $ref }), ...resolve(allOf)];
  const either = [...resolve(anyOf), ...resolve(oneOf)];
  const required = new Set([
    ...always.flatMap((branch) => asList(branch.required)),
    ...asList(either[0]?.required).filter((name) => either.every((branch) => asList(branch.required).includes(name))),
  ]);
  return fillGaps({
    ...root,
    type: 'object',
    properties: mergeProperties([...always, ...either]),
    ...(required.size > 0 && { required: [...required] }),
  });
}

function dereference(branch: unknown, root: JsonObject): JsonObject {
  if (!isObject(branch)) return {};
  if (typeof branch.$ref !== 'string') return branch;
  const path = branch.$ref.split('/').slice(1);
  const target = path.reduce<unknown>((node, key) => (isObject(node) ? node[key] : undefined), root);
  return isObject(target) ? target : {};
}

function mergeProperties(branches: JsonObject[]): JsonObject {
  const variants = new Map<string, unknown[]>();
  for (const { properties } of branches) {
    for (const [name, schema] of Object.entries(isObject(properties) ? properties : {})) {
      const known = variants.get(name) ?? [];
      if (!known.some((other) => isDeepStrictEqual(other, schema))) variants.set(name, [...known, schema]);
    }
  }
  return Object.fromEntries([...variants].map(([name, anyOf]) => [name, anyOf.length > 1 ? { anyOf } : anyOf[0]]));
}

/** Gives every object its `properties` and every array its `items`. */
function fillGaps(schema: JsonObject): JsonObject {
  const visit = (node: unknown): unknown =>
    Array.isArray(node) ? node.map(visit) : isObject(node) ? fillGaps(node) : node;
  const filled = { ...schema };
  for (const [key, value] of Object.entries(schema)) {
    if (NESTED_SCHEMAS.includes(key)) filled[key] = visit(value);
    else if (NAMED_SCHEMAS.includes(key) && isObject(value)) filled[key] = mapValues(value, visit);
  }
  if (asList(schema.type).includes('object')) filled.properties ??= {};
  if (asList(schema.type).includes('array')) filled.items ||= {};
  return filled;
}

function asList(value: unknown): unknown[] {
  return Array.isArray(value) ? value : value ? [value] : [];
}
