import { isDeepStrictEqual } from 'node:util';
import { memoize } from '../../client/support/memoize';
import type { ToolDefinition } from '../../workflows/contract/messages';
import { isObject, type JsonObject, mapValues, wellFormed } from '../support/json';
import type { Dialect } from './vendors';

const NAMED_SCHEMAS = ['properties', 'patternProperties', 'dependentSchemas', '$defs', 'definitions'];
const NESTED_SCHEMAS = [
  ...['items', 'prefixItems', 'additionalItems', 'contains', 'additionalProperties', 'propertyNames'],
  ...['anyOf', 'oneOf', 'allOf', 'not', 'if', 'then', 'else'],
];
/** Gemini refuses these on a node of any other type. */
const TYPE_OF_KEYWORD = new Map([
  ...['properties', 'required', 'additionalProperties'].map((keyword) => [keyword, 'object'] as const),
  ...['items', 'prefixItems', 'minItems', 'maxItems'].map((keyword) => [keyword, 'array'] as const),
]);

const CONSTRAINT = /^(pattern|format|(min|max)(Length|Items|imum)|exclusiveM(in|ax)imum)$/;

const plainTool = memoize(
  ({ name, description, parameters }: ToolDefinition) =>
    wellFormed({ name, description, parameters: portableSchema(parameters) }) as ToolDefinition,
);
const withEachNode = (change: (node: JsonObject) => JsonObject) =>
  memoize((tool: ToolDefinition) => ({ ...tool, parameters: changeNodes(tool.parameters, change) }));
const singlyTypedTool = withEachNode(withOneType);
const unconstrainedTool = withEachNode((node) =>
  Object.fromEntries(Object.entries(node).filter(([keyword]) => !CONSTRAINT.test(keyword))),
);

export function portableTool(tool: ToolDefinition, { oneTypePerNode, dropsConstraints }: Dialect): ToolDefinition {
  const typed = oneTypePerNode ? singlyTypedTool(plainTool(tool)) : plainTool(tool);
  return dropsConstraints ? unconstrainedTool(typed) : typed;
}

/** A tool's JSON Schema in a form that providers take. It may allow more than the original: the tool still validates. */
function portableSchema(schema: JsonObject): JsonObject {
  const { $schema, $ref, anyOf, oneOf, allOf, not, enum: choices, ...root } = schema;
  const resolve = (list: unknown) => asList(list).map((branch) => dereference(branch, schema));
  const always = [root, ...resolve($ref && { $ref }), ...resolve(allOf)];
  const either = [...resolve(anyOf), ...resolve(oneOf)];
  const required = new Set([
    ...always.flatMap((branch) => asList(branch.required)),
    ...asList(either[0]?.required).filter((name) => either.every((branch) => asList(branch.required).includes(name))),
  ]);
  const merged = {
    ...root,
    type: 'object',
    properties: mergeProperties([...always, ...either]),
    ...(required.size > 0 && { required: [...required] }),
  };
  return changeNodes(merged, fillGaps);
}

function dereference(branch: unknown, root: JsonObject): JsonObject {
  if (!isObject(branch)) return {};
  if (typeof branch.$ref !== 'string') return branch;
  const path = branch.$ref.split('/').slice(1);
  const target = path.reduce<unknown>((node, step) => (isObject(node) ? node[step] : undefined), root);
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

/** Changes a schema and each schema inside it, the inner ones first. Defaults and examples are data, and stay. */
function changeNodes(schema: JsonObject, change: (node: JsonObject) => JsonObject): JsonObject {
  const visit = (node: unknown): unknown =>
    Array.isArray(node) ? node.map(visit) : isObject(node) ? changeNodes(node, change) : node;
  const copy = { ...schema };
  for (const [keyword, value] of Object.entries(schema)) {
    if (NESTED_SCHEMAS.includes(keyword)) copy[keyword] = visit(value);
    else if (NAMED_SCHEMAS.includes(keyword) && isObject(value)) copy[keyword] = mapValues(value, visit);
  }
  return change(copy);
}

/** Gives every object its `properties` and every array its `items`. */
function fillGaps(node: JsonObject): JsonObject {
  if (asList(node.type).includes('object')) node.properties ??= {};
  if (asList(node.type).includes('array')) node.items ||= {};
  return node;
}

/** `null` becomes `nullable`, and several other types become `anyOf`. */
function withOneType(node: JsonObject): JsonObject {
  if (!Array.isArray(node.type)) return node;
  const types = node.type.filter((type) => type !== 'null');
  const branches = (types.length > 0 ? types : ['null']).map((type: unknown) => ({
    ...Object.fromEntries(Object.entries(node).filter(([keyword]) => (TYPE_OF_KEYWORD.get(keyword) ?? type) === type)),
    type,
    ...(Array.isArray(node.enum) && { enum: node.enum.filter((choice) => choice !== null) }),
    ...(asList(node.type).includes('null') && { nullable: true }),
  }));
  return branches.length > 1 ? { anyOf: branches } : { ...branches[0] };
}

function asList(value: unknown): unknown[] {
  return Array.isArray(value) ? value : value ? [value] : [];
}
