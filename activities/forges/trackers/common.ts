// What the trackers of all forges are made of.
import { z } from 'zod';
import { type ForgeApi, Refusal } from '../api';
import type { Check, Comment, Issue, Person, Request } from './tracker';

export const time = z.string().transform((given) => new Date(given).toISOString());
export const text = z
  .string()
  .nullish()
  .transform((given) => given ?? '');
/** Gitea gives null for a list that is empty. */
export const listOf = <Value>(item: z.ZodType<Value>) =>
  z
    .array(item)
    .nullish()
    .transform((items) => items ?? []);

/** The list that an answer has under `key`. */
export const under = <Value>(key: string, item: z.ZodType<Value>) =>
  z.object({ [key]: listOf(item) }).transform((page) => page[key] ?? []);

/** What a ticket needs of a request beyond what publishing does. Every forge has these fields. */
export const requestState = z
  .object({ state: z.string(), created_at: time, closed_at: time.nullish(), merged_at: time.nullish() })
  .transform(({ state, created_at, closed_at, merged_at }): Pick<Request, 'state' | 'createdAt' | 'closedAt'> => ({
    state: merged_at || state === 'merged' ? 'merged' : state === 'closed' ? state : 'open',
    createdAt: created_at,
    closedAt: merged_at ?? closed_at ?? undefined,
  }));

/** The calls of a tracker. Their paths start at the project's. */
export function callsOf(api: ForgeApi) {
  const pageSize: Record<string, string> = api.forge.kind === 'gitea' ? { limit: '50' } : { per_page: '100' };
  const at = (path: string, verb = 'show') => ({
    purpose: `${verb} ${path.slice(1).replace(/\?.*/, '') || 'the project'}`,
    path: api.protocol.projectPath + path,
  });
  const get = async <Value>(path: string, schema: z.ZodType<Value>) => (await api.call({ ...at(path), schema })).value;
  return {
    get,
    list: <Value>(path: string, schema: z.ZodType<Value[]>, query = {}, untilEmpty = false) =>
      api.list({ ...at(path, 'list'), schema }, { ...query, ...pageSize }, untilEmpty),
    write: async (method: string, path: string, json?: object) => {
      const sent = api.call({ ...at(path, 'write to'), method, json, schema: z.unknown() });
      await (method === 'DELETE' ? sent.catch(unlessMissing) : sent);
    },
    login: async (schema: z.ZodType<Person>) =>
      (await api.call({ purpose: "name the token's owner", path: '/user', schema })).value.login,
    log: (path: string) => api.log(at(path).path),
    defaultBranch: async () => (await get('', z.object({ default_branch: z.string() }))).default_branch,
  };
}

/** For `catch`, where 404 is an answer. */
export function unlessMissing(error: unknown): undefined {
  if (!(error instanceof Refusal && error.status === 404)) throw error;
}

/** Asks once for each key. */
export function remembered<Value>(ask: (key: string) => Promise<Value>): (key?: string) => Promise<Value> {
  const answers = new Map<string, Promise<Value>>();
  return (key = '') => answers.get(key) ?? (answers.set(key, ask(key)).get(key) as Promise<Value>);
}

export const isSameName = (a: string | undefined, b: string) => a?.toLowerCase() === b.toLowerCase();

/** A forge's own filter is not trusted: Gitea ignores a label that does not exist. */
export const withLabel = (issues: Issue[], label: string) =>
  issues
    .filter(({ isRequest, labels }) => !isRequest && labels.some((name) => isSameName(name, label)))
    .sort((a, b) => a.number - b.number);

export function requestFrom(branch: string, requests: Request[]): Request | undefined {
  const own = requests.filter((it) => it.branch === branch && !it.fromFork).sort((a, b) => a.number - b.number);
  // The latest to be closed counts, since a duplicate has a higher number and is closed at once.
  const lastClosed = own.toSorted((a, b) => (a.closedAt ?? '').localeCompare(b.closedAt ?? '')).at(-1);
  return own.find(({ state }) => state === 'open') ?? lastClosed;
}

export const oldestFirst = (comments: Comment[]) => comments.sort((a, b) => a.at.localeCompare(b.at));

export const paragraphs = (parts: (string | undefined)[]) => parts.filter(Boolean).join('\n\n');

/** One job may run on a commit twice, for the push and for the request. The worse outcome counts. */
export function worstOfEach(checks: Check[]): Check[] {
  const ranked = ['passed', 'running', 'failed'].flatMap((state) => checks.filter((check) => check.state === state));
  return [...new Map(ranked.map((check) => [check.name, check])).values()];
}

/** Of the attempts that have one key, only the last counts. */
export const latestOfEach = <Attempt extends { id: number }>(attempts: Attempt[], key: (it: Attempt) => string) => [
  ...new Map(attempts.toSorted((a, b) => a.id - b.id).map((it) => [key(it), it])).values(),
];
