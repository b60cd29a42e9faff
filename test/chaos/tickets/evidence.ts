import { placeOf, TICKET_MEMO } from '../../../workflows/contract/ticket';
import { INPUT_TOKENS_PER_CALL } from '../audit';
import { count, sumOf } from '../figures';
import { lines } from '../sources';

/** For each story, what Gitea, git and the provider say of it, and what its ticket and `costs` claim. */
export async function readEvidence(stories, { forge, model, provider, server, client }) {
  await forge.runCi();
  const requests = await forge.getAll('/pulls?state=all');
  const onMain = new Set(lines(await forge.git('rev-list', 'origin/main')));
  const costs = await client.costs({ by: 'ticket' });
  const isOurs = ({ user }) => user?.login === forge.bot;
  const commentsOn = async (number) => (await forge.get(`/issues/${number}/comments`)).filter(isOurs).map(bodyOf);

  async function evidenceOf({ id, url, issue, branch, pushed, replaced, ...story }) {
    const own = requests.filter(({ head, title }) => head.label === branch || title.includes(`${id} root`));
    const { number } = own[0] ?? {};
    const timeline = number ? await forge.getAll(`/issues/${number}/timeline`) : [];
    const pushes = timeline.filter((entry) => entry.type === 'pull_push' && isOurs(entry)).map(bodyOf);
    const commits = [...pushed, ...(forge.tips.get(branch) ?? []), ...(pushes.join().match(/[\da-f]{40}/g) ?? [])];
    const paths = ['shared/', 'work/', 'note-', 'moved-'].map((start) => start + id);
    const workflowId = placeOf(url).id;
    const { memo } = await server.client.workflow.getHandle(workflowId).describe();
    const { echoed, edits, told, leaks } = model.logOf(id);
    return {
      ...{ id, ...story, replaced, leaks, echoed: [...echoed], edits: [...edits], told: [...told.values()] },
      issueState: (await forge.get(`/issues/${issue}`)).state,
      requests: own.map(({ html_url: url, merged }) => ({ url, merged })),
      comments: { issue: await commentsOn(issue), request: number ? await commentsOn(number) : [] },
      replies: (number ? await forge.lineComments(number) : [])
        .filter(isOurs)
        .map(({ path, position, body }) => ({ path, line: position, body })),
      forcedPushes: pushes.filter((body) => JSON.parse(body).is_force_push).length,
      commits: [...new Set([...commits, ...replaced])].map((commit) => ({ commit, isOnMain: onMain.has(commit) })),
      linesOnMain: lines(await forge.git('grep', '-h', '', 'origin/main', '--', ...paths)),
      book: provider.bookOf(id),
      ticket: memo?.[TICKET_MEMO],
      costs: costs.groups.find(({ key }) => key === workflowId),
    };
  }
  const evidence = [];
  for (const story of stories) evidence.push(await evidenceOf(story));
  return evidence;
}

const bodyOf = ({ body }) => body;

const figuresOfTicket = ({ plan, requests, ticket, comments, replies, commits, edits, told, book }) => ({
  merged: count(requests, ({ merged }) => merged),
  runs: ticket.runs.length,
  runsFinishedByNext: count(ticket.runs, ({ status }) => status !== 'completed'),
  rebases: count(plan, ({ name }) => name === 'rebase'),
  ...Object.fromEntries(
    ['ci', 'review', 'push', 'rebase', 'conflict'].map((event) => [
      `${event}DuringRun`,
      count(plan, ({ name, duringRun }) => name === event && duringRun),
    ]),
  ),
  messagesToModel: told.length,
  comments: comments.issue.length + comments.request.length,
  threadsAnswered: replies.length,
  commitsTraced: commits.length,
  editsKept: edits.length,
  providerCalls: book.received,
  providerFaults: book.faults,
  providerAnswers: book.answers.length,
  meteredCalls: ticket.tally.usage.inputTokens / INPUT_TOKENS_PER_CALL,
  unmeteredCalls: ticket.tally.unmeteredCalls,
});

export const figuresOf = (tickets) => sumOf(tickets.map(figuresOfTicket));
