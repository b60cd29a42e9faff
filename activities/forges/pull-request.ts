import { createHash } from 'node:crypto';
import { z } from 'zod';
import { oneLine } from '../../workflows/support/text';
import { ForgeApi, Refusal } from './api';
import type { Forge } from './forge';
import type { PullRequest } from './protocols';

/** Leaves room for the mark of a draft within the 255 characters that every forge takes. */
const MAX_TITLE = 245;
const MAX_PAGES = 1000;

export interface WantedPullRequest {
  forge: Forge;
  branch: string;
  /** Default: the project's default branch. */
  base?: string;
  title: string;
  body: string;
  draft?: boolean;
}

/**
 * Opens a request for a branch that has been pushed, or adds `body` to the one that is open. Safe to repeat.
 * `onWait` hears the reason when a rate limit begins, and `undefined` when it ends.
 */
export async function ensurePullRequest(
  wanted: WantedPullRequest,
  signal: AbortSignal,
  onWait: (reason: string | undefined) => void = () => undefined,
): Promise<{ url: string }> {
  const api = new ForgeApi(wanted.forge, signal, onWait);
  const { protocol } = api;
  const request = (await findOpen(api, wanted)) ?? (await create(api, wanted));
  const body = withSection(request.body, wanted.body, protocol.maxBodyLength);
  if (body !== request.body) {
    const path = `${protocol.requestsPath}/${request.number}`;
    await api.call({ purpose: 'update the pull request', path, ...protocol.update(body), schema: z.unknown() });
  }
  return { url: request.url };
}

/** The oldest open request of the branch. One with another base counts too, since a person may have changed that. */
async function findOpen(
  api: ForgeApi,
  { branch, base }: Pick<WantedPullRequest, 'branch' | 'base'>,
): Promise<PullRequest | undefined> {
  const { protocol } = api;
  const schema = z.array(protocol.schema);
  const found: PullRequest[] = [];
  for (let page = 1; page <= MAX_PAGES; page++) {
    // The address in the `Link` header is not used, as it may lead to another host.
    const query = new URLSearchParams({ ...protocol.listQuery(branch), page: String(page) });
    const path = `${protocol.requestsPath}?${query.toString()}`;
    const { value, hasNextPage } = await api.call({ purpose: 'list the pull requests', path, schema });
    found.push(...value.filter((request) => request.branch === branch && !request.fromFork));
    if (!hasNextPage || value.length === 0) break;
  }
  found.sort((a, b) => a.number - b.number);
  return found.find((request) => request.base === base) ?? found[0];
}

async function create(api: ForgeApi, wanted: WantedPullRequest): Promise<PullRequest> {
  const { protocol } = api;
  const json = protocol.creation({
    branch: wanted.branch,
    base: wanted.base ?? (await defaultBranch(api)),
    title: oneLine(wanted.title, MAX_TITLE),
    body: withSection('', wanted.body, protocol.maxBodyLength),
    draft: wanted.draft ?? false,
  });
  const { requestsPath: path, schema } = protocol;
  try {
    const { value: created } = await api.call({ purpose: 'open a pull request', method: 'POST', path, json, schema });
    return await yieldToOlder(api, created);
  } catch (error) {
    if (!(error instanceof Refusal) || ![409, 422].includes(error.status)) throw error;
    const existing = await findOpen(api, wanted);
    if (existing) return existing;
    // The list may not show the other request yet. A plain error makes the workflow try again.
    throw /already exists/i.test(error.message) ? new Error(error.message) : error;
  }
}

/** Where two attempts at the same moment can each open a request, the later one is closed again. */
async function yieldToOlder(api: ForgeApi, created: PullRequest): Promise<PullRequest> {
  const { closeDuplicate, requestsPath } = api.protocol;
  if (!closeDuplicate) return created;
  const oldest = await findOpen(api, created);
  if (!oldest || oldest.number >= created.number) return created;
  const path = `${requestsPath}/${created.number}`;
  await api.call({ purpose: 'close a duplicate request', path, ...closeDuplicate, schema: z.unknown() });
  return oldest;
}

async function defaultBranch(api: ForgeApi): Promise<string> {
  const path = api.protocol.projectPath;
  const schema = z.object({ default_branch: z.string() });
  return (await api.call({ purpose: 'name the default branch', path, schema })).value.default_branch;
}

const SECTION = /<!-- cyberine (\w+) -->((?:(?!<!-- cyberine )[^])*?)<!-- cyberine end -->\s*/g;

/**
 * A request's body with `text` as its last section, unless it has had that text before. To make room, our oldest
 * sections go, but none that someone has edited. A body in which that leaves no room stays as it is.
 */
export function withSection(body: string, text: string, maxLength: number): string {
  const start = `<!-- cyberine ${sectionId(text)} -->`;
  if (body.includes(start)) return body;
  const section = `${start}\n\n${text.trim()}\n\n<!-- cyberine end -->`;
  if (body.trim() === '') return section;
  let excess = body.length + '\n\n'.length + section.length - maxLength;
  const kept = body.replace(SECTION, (whole, written: string, content: string) => {
    if (excess <= 0 || sectionId(content) !== written) return whole;
    excess -= whole.length;
    return '';
  });
  return excess > 0 ? body : `${kept}\n\n${section}`;
}

/** Line ends do not count, because saving a body in a browser changes them. */
function sectionId(text: string): string {
  return createHash('sha256').update(text.replaceAll('\r', '').trim()).digest('hex').slice(0, 16);
}
