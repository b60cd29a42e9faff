import { existsSync } from 'node:fs';
import { resolve } from 'node:path';
import { isObject } from '../activities/support/json';
import { readJsonFile } from '../activities/support/text-file';
import type { PublishOptions, RunInput } from '../workflows/contract/run';
import type { Flags } from './flags';
import { asUsage, UsageError } from './terminal';

export const repoOf = (repo: string) => (existsSync(repo) ? resolve(repo) : repo);

export function workspaceOf({ dir, repo, ref, subdir, scratch, from }: Flags): RunInput['workspace'] {
  if (!repo && (ref ?? subdir)) throw new UsageError(`${ref ? '--ref' : '--subdir'} needs --repo.`);
  if (repo) return { repo: repoOf(repo), ref, subdir };
  return (dir ?? !(scratch ?? from)) ? { dir: resolve(dir ?? '.') } : undefined;
}

export function publishOf({ branch, message, pr }: Flags): PublishOptions | undefined {
  return (branch ?? message ?? pr) === undefined ? undefined : { branch, message, pullRequest: pr };
}

/** What the flags say of a run, but for its task, its workspace and its origin. */
export async function runOptionsOf(flags: Flags): Promise<Omit<RunInput, 'task'>> {
  const { label: labels, maxRounds: maxToolRounds, maxCost, setup, check, review } = flags;
  const budget = maxCost === undefined ? undefined : { maxCostUsd: maxCost };
  const outputSchema = flags.outputSchema === undefined ? undefined : await readSchema(flags.outputSchema);
  return { labels, maxToolRounds, budget, setup, check, review, publish: publishOf(flags), outputSchema };
}

async function readSchema(file: string): Promise<object> {
  const schema = await asUsage(() => readJsonFile(file));
  if (typeof schema === 'object' && schema !== null && !Array.isArray(schema)) return schema;
  throw new UsageError(`${file} holds no JSON Schema. It should be an object such as { "type": "string" }.`);
}

/** A `RunInput`, or some of one, that has not been checked yet. */
export type Draft = Record<string, unknown>;

const GROUPS = ['workspace', 'publish', 'budget', 'labels'];

const given = (draft: Draft) => Object.fromEntries(Object.entries(draft).filter(([, value]) => value !== undefined));

/** What the flags of `run` say of every task. `--max-cost` is the batch's own. */
export async function defaultsOf(flags: Flags): Promise<Draft> {
  const { task, dir, repo, ref, subdir, from } = flags;
  const workspace = given({ dir, repo, ref, subdir });
  return {
    ...(await runOptionsOf({ ...flags, maxCost: undefined })),
    task,
    workspace: Object.keys(workspace).length > 0 ? workspace : undefined,
    from: from === undefined ? undefined : { id: from },
  };
}

/** `own` wins, field by field. */
export function merged(base: Draft, own: Draft): Draft {
  const result = { ...given(base), ...given(own) };
  for (const name of GROUPS) {
    const [first, second] = [base[name], own[name] ?? {}];
    if (isObject(first) && isObject(second) && own[name] !== null) result[name] = { ...given(first), ...given(second) };
  }
  return result;
}

/** A task that names a folder takes no part of a default repo, and the other way round. */
export function withDefaults(defaults: Draft, own: Draft): Draft {
  const workspace = isObject(own.workspace) ? own.workspace : {};
  const usual = isObject(defaults.workspace) ? defaults.workspace : {};
  const applies = !('dir' in workspace) && !('repo' in workspace && usual.dir !== undefined);
  const task = merged({ ...defaults, workspace: applies ? defaults.workspace : undefined }, own);
  // A "no" to a pull request is no wish for a branch.
  const { publish, ...rest } = task;
  const onlyDeclines = isObject(publish) && publish.pullRequest === false && Object.keys(publish).length === 1;
  return onlyDeclines && !defaults.publish ? rest : task;
}
