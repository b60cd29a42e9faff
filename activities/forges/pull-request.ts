import { setTimeout as sleep } from 'node:timers/promises';
import { z } from 'zod';
import { oneLine } from '../../workflows/support/text';
import { ForgeApi, Refusal } from './api';
import { DRAFT_MARKER, hasState, withState } from './body';
import type { Forge } from './forge';
import type { PullRequest } from './protocols';

/** What every forge takes. */
const MAX_TITLE = 255;
/** Starts the title of a doubtful request that the forge will not make a draft. */
const IN_DOUBT = '[Draft, in doubt] ';
const NOTICES = {
  notDraft: 'This request should be a draft, but the forge would not make it one.',
  stillDraft: 'The doubt that made this request a draft has gone, but the forge would not mark it as ready.',
  full: "The request's description is full, and does not describe the last push.",
};

export interface WantedPullRequest {
  forge: Forge;
  branch: string;
  /** Default: the project's default branch. */
  base?: string;
  title: string;
  /** The present state of the work. Its first paragraph must do alone where there is no room for more. */
  body: string;
  /** Unless `body` has filled it in, it goes under the body of a new request, for people to do so. */
  template?: { text: string; isFilledIn: boolean };
  /** Asked for by the user. It counts only for a new request. */
  draft?: boolean;
  /** Makes any request a draft, until a later call comes without it. */
  inDoubt?: boolean;
  /** The URL of an earlier request. If none is open any more, none is opened. */
  onlyUpdate?: string;
  /** The branch has been published before, so people may have deleted it just before the push. */
  isReused?: boolean;
  /** Called if there was no request, and now there is one. */
  onOpened?: () => void;
}

interface Outcome {
  url: string;
  /** What the forge would not do. */
  notice?: string;
}

/** Opens a request for a branch that has been pushed, or brings the one that is open up to date. Safe to repeat. */
export async function ensurePullRequest(
  wanted: WantedPullRequest,
  signal: AbortSignal,
  onWait: (reason: string | undefined) => void = () => undefined,
): Promise<Outcome> {
  const api = new ForgeApi(wanted.forge, signal, onWait);
  const open = await findOpen(api, wanted);
  if (!open && wanted.onlyUpdate) return { url: wanted.onlyUpdate };
  if (!open && wanted.isReused) await sleep(api.protocol.deletionLagMs ?? 0, undefined, { signal });
  const request = open ?? (await create(api, wanted));
  if (!open) wanted.onOpened?.();
  return update(api, request, wanted);
}

async function update(api: ForgeApi, request: PullRequest, wanted: WantedPullRequest): Promise<Outcome> {
  const { protocol } = api;
  const { draftMark } = protocol;
  const { url } = request;
  const said = [undefined, ...Object.values(NOTICES)].filter((it) => hasState(request.body, stateOf(wanted, it)));
  if (said.length > 0) return { url, notice: said[0] };

  const wasDraft = draftMark?.any.test(request.title) ?? request.draft ?? request.body.includes(DRAFT_MARKER);
  // A draft that a person has made or asked for is theirs to end.
  const isOurs = !wasDraft || request.body.includes(DRAFT_MARKER);
  const draft = Boolean(wanted.inDoubt) || (wasDraft && (!isOurs || Boolean(wanted.draft)));
  const isSet = draft === wasDraft || draftMark !== undefined || (await setDraft(api, request, draft));
  const notice = isSet ? undefined : NOTICES[draft ? 'notDraft' : 'stillDraft'];
  const marked = isOurs && (isSet ? draft && !wanted.draft : wasDraft);

  const plain = request.title.replace(IN_DOUBT, '');
  const unmarked = plain.replace(draftMark?.any ?? '', '') || wanted.title;
  const title = draft === wasDraft ? plain : titleOf(api, unmarked, draft, draft && !isSet);
  const blank = wanted.template?.isFilledIn ? `\n\n${wanted.template.text}` : '';
  const body = withState(request.body.replace(blank, ''), stateOf(wanted, notice), marked, protocol.maxBodyLength);
  const path = `${protocol.requestsPath}/${request.number}`;
  const change = protocol.update(title === request.title ? undefined : title, body ?? request.body);
  await api.call({ purpose: 'update the pull request', path, ...change, schema: z.unknown() });
  return { url, notice: body === undefined ? NOTICES.full : notice };
}

const stateOf = ({ body }: WantedPullRequest, notice?: string) => (notice ? `${body}\n\n**${notice}**` : body);

function titleOf({ protocol: { draftMark } }: ForgeApi, title: string, draft: boolean, showsDoubt: boolean): string {
  const mark = draft && draftMark && !draftMark.any.test(title) ? draftMark.ours : '';
  return oneLine((showsDoubt ? IN_DOUBT : mark) + title, MAX_TITLE);
}

/** Whether GitHub did it. Its REST API cannot. */
async function setDraft(api: ForgeApi, { nodeId: id }: PullRequest, draft: boolean): Promise<boolean> {
  if (id === undefined) return false;
  const mutation = draft ? 'convertPullRequestToDraft' : 'markPullRequestReadyForReview';
  const query = `mutation($id: ID!) { ${mutation}(input: { pullRequestId: $id }) { pullRequest { isDraft } } }`;
  return (await api.graphql('change a draft', query, { id }, z.object({}))) !== undefined;
}

/** The oldest open request of the branch. One with another base counts too, since a person may have changed that. */
async function findOpen(
  api: ForgeApi,
  { branch, base }: Pick<WantedPullRequest, 'branch' | 'base'>,
): Promise<PullRequest | undefined> {
  const { protocol } = api;
  const call = { purpose: 'list the pull requests', path: protocol.requestsPath, schema: z.array(protocol.schema) };
  const open = await api.list(call, protocol.listQuery(branch));
  const found = open.filter((request) => request.branch === branch && !request.fromFork);
  found.sort((a, b) => a.number - b.number);
  return found.find((request) => request.base === base) ?? found[0];
}

async function create(api: ForgeApi, wanted: WantedPullRequest, notice?: string): Promise<PullRequest> {
  const { protocol } = api;
  const { branch, title, template, inDoubt = false } = wanted;
  const draft = !notice && (inDoubt || Boolean(wanted.draft));
  const marked = draft && !wanted.draft && !protocol.draftMark?.any.test(title);
  const json = protocol.creation({
    branch,
    base: wanted.base ?? (await defaultBranch(api)),
    title: titleOf(api, title, draft, inDoubt && !draft),
    body:
      withState(
        template?.isFilledIn === false ? template.text : '',
        stateOf(wanted, notice),
        marked,
        protocol.maxBodyLength,
      ) ?? '',
    draft,
  });
  const { requestsPath: path, schema } = protocol;
  try {
    const { value: created } = await api.call({ purpose: 'open a pull request', method: 'POST', path, json, schema });
    return await yieldToOlder(api, created);
  } catch (error) {
    const refusal = error instanceof Refusal ? error : undefined;
    if (draft && refusal?.status === 422 && /\bdraft/i.test(refusal.message))
      return create(api, wanted, NOTICES.notDraft);
    if (refusal && ![409, 422].includes(refusal.status)) throw error;
    // Another attempt may have been quicker, or only the answer to this one was lost.
    const existing = await findOpen(api, wanted);
    if (existing) return existing;
    // The list may not show the other request yet. A plain error makes the workflow try again.
    throw refusal && /already exists/i.test(refusal.message) ? new Error(refusal.message) : error;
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
