// Cuts, from GitHub's own descriptions of its APIs, the part that test/forges/mocks/github.ts is held to. Run it after
// a change to that mock's routes or fields, or to a query in github.graphql.
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { tmpdir } from 'node:os';
import { join } from 'node:path';

const SOURCES = ['@octokit/openapi@24.0.0', '@octokit/graphql-schema@16.0.0'];
const KEYWORDS = ['type', 'enum', 'required', 'format'];
const mocks = join(import.meta.dirname, '../test/forges/mocks');
const mock = readFileSync(join(mocks, 'github.ts'), 'utf8');
const words = new Set(mock.match(/\w+/g));

const dir = mkdtempSync(join(tmpdir(), 'github-description-'));
const run = (program, ...args) => execFileSync(program, args, { cwd: dir, encoding: 'utf8' });
const fileOf = (source, path) => {
  run('tar', 'xzf', run('npm', 'pack', '--silent', source).trim(), `package/${path}`);
  return readFileSync(join(dir, 'package', path), 'utf8');
};
const rest = JSON.parse(fileOf(SOURCES[0], 'generated/api.github.com.json'));
run('npm', 'install', '--silent', '--prefix', dir, 'graphql@16');
const graphql = createRequire(`${dir}/`)('graphql');
const schema = graphql.buildSchema(fileOf(SOURCES[1], 'schema.graphql'), { assumeValid: true });
rmSync(dir, { recursive: true });

const entries = new Map([['credit', `Cut from ${SOURCES.join(' and ')}. Copyright GitHub, under the MIT licence.`]]);
const resolved = (node) =>
  node?.$ref
    ? node.$ref
        .split('/')
        .slice(1)
        .reduce((at, key) => at[key], rest)
    : node;
const mapValues = (pairs, change) => Object.fromEntries(pairs.map(([key, value]) => [key, change(value)]));

/** A JSON Schema with the fields that are required, and those that the mock names. */
function cut(node) {
  if (node.$ref) {
    const name = node.$ref.split('/').at(-1);
    if (!entries.has(name)) entries.set(name, {}).set(name, cut(resolved(node)));
    return { $ref: name };
  }
  const kept = Object.fromEntries(Object.entries(node).filter(([key]) => KEYWORDS.includes(key)));
  const isUsed = ([key]) => words.has(key) || node.required?.includes(key);
  if (node.properties) kept.properties = mapValues(Object.entries(node.properties).filter(isUsed), cut);
  if (node.items) kept.items = cut(node.items);
  if (node.anyOf ?? node.oneOf) kept.anyOf = (node.anyOf ?? node.oneOf).map(cut);
  return node.nullable ? { anyOf: [{ type: 'null' }, kept] } : kept;
}

for (const [route, method, path] of mock.matchAll(/(?<=')(GET|POST|PATCH|DELETE) (\/[^']*)/g)) {
  const operation = rest.paths[path.replace(/^\/~/, '/repos/{owner}/{repo}')]?.[method.toLowerCase()];
  if (!operation) throw new Error(`GitHub has no ${route}.`);
  const json = (holder) => {
    const given = resolved(holder)?.content?.['application/json']?.schema;
    return given ? cut(given) : null;
  };
  const inQuery = (operation.parameters ?? []).map(resolved).filter((parameter) => parameter.in === 'query');
  entries.set(route, {
    query: { type: 'object', properties: Object.fromEntries(inQuery.map((it) => [it.name, cut(it.schema)])) },
    body: json(operation.requestBody),
    responses: mapValues(
      Object.entries(operation.responses).filter(([status]) => status < 400),
      json,
    ),
  });
}

/** The JSON Schema of what a selection gives. */
function answerOf(type, selectionSet) {
  const inner = graphql.getNullableType(type);
  const ofFields = (parent, selections) => ({
    type: 'object',
    required: selections.map(({ alias, name }) => (alias ?? name).value),
    properties: mapValues(
      selections.map((field) => [(field.alias ?? field.name).value, field]),
      (field) => answerOf(parent.getFields()[field.name.value].type, field.selectionSet),
    ),
  });
  const ofFragment = (it) => ofFields(schema.getType(it.typeCondition.name.value), it.selectionSet.selections);
  let answer = { type: { Boolean: 'boolean', Int: 'integer' }[inner.name] ?? 'string' };
  if (graphql.isListType(inner)) answer = { type: 'array', items: answerOf(inner.ofType, selectionSet) };
  else if (graphql.isUnionType(inner)) answer = { anyOf: selectionSet.selections.map(ofFragment) };
  else if (selectionSet) answer = ofFields(inner, selectionSet.selections);
  return inner === type ? { anyOf: [{ type: 'null' }, answer] } : answer;
}

for (const query of readFileSync(join(mocks, 'github.graphql'), 'utf8').split('\n\n')) {
  const document = graphql.parse(query);
  const [error] = graphql.validate(schema, document);
  if (error) throw error;
  const [{ operation, selectionSet }] = document.definitions;
  entries.set(query.replace(/\s+/g, ''), answerOf(schema.getRootType(operation), selectionSet));
}

writeFileSync(join(mocks, 'github.jsonl'), [...entries].map((entry) => `${JSON.stringify(entry)}\n`).join(''));
