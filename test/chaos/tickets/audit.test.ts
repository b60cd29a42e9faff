// The tickets of the chaos run prove something only if each of their audits can fail.
import { auditTicket } from './audit';

/** Made-up evidence, in the shape that `readEvidence` gives, of a ticket `t1` that lost one reply with a pod. */
function soundTicket() {
  const answers = [1, 2, 3].map((number) => ({ token: `edit-${number}`, usage: { completion_tokens: 100 * number } }));
  const tally = () => ({ usage: { inputTokens: 200, outputTokens: 500, costUsd: 0.0012 }, unmeteredCalls: 2 });
  const url = 'https://forge.example/pulls/2';
  return {
    id: 't1',
    requests: [{ url, merged: true }],
    issueState: 'closed',
    ticket: { status: 'merged', tally: tally() },
    costs: { ...tally(), tickets: { requests: [{ url, costUsd: 0.0012 }] } },
    plan: [{ name: 'push', duringRun: false }],
    states: ['failure', 'success'],
    told: ['t1 root.', 'ci-output-t1 says', 'The branch conflicts with main', 'remark-t1-0'],
    comments: {
      issue: ['<!-- cyberine status -->\n\nThe work is in #2.', '<!-- cyberine a -->\n\nA question.'],
      request: ['<!-- cyberine status -->\n\nThe request is merged.\n\nSpent: $0.0012 of $1.'],
    },
    threads: [{ path: 'work/t1', remark: 'remark-t1-0' }],
    replies: [{ path: 'work/t1', line: 1, body: '> Done, remark-t1-0 at work/t1:1.' }],
    commits: [
      { commit: 'kept', isOnMain: true },
      { commit: 'rebased', isOnMain: false },
    ],
    replaced: ['rebased'],
    forcedPushes: 0,
    lines: ['writer-t1'],
    edits: ['edit-2'],
    linesOnMain: ['start', 'agent-t1', 'start', 'edit-2', 'writer-t1'],
    leaks: 0,
    echoed: ['edit-2'],
    book: { received: 4, answers },
  };
}

test('the audits find nothing wrong with a sound ticket', () => {
  expect(auditTicket(soundTicket())).toEqual([]);
});

test('a review may first be told in the task that finishes a run which a push broke off', () => {
  const ticket = { ...soundTicket(), plan: [{ name: 'push', duringRun: true }] };
  ticket.told.push(`Your last run ended before. ${ticket.told.pop()}`);
  expect(auditTicket(ticket)).toEqual([]);
});

const reword = (bodies, from, to) => (bodies[0] = bodies[0].replace(from, to));

test.each([
  ['ending', 'a second request', ({ requests }) => requests.push(requests[0])],
  ['ending', 'a request that is not merged', ({ requests }) => (requests[0].merged = false)],
  ['ending', 'an issue that is open', (it) => (it.issueState = 'open')],
  ['ending', 'a ticket that still waits', ({ ticket }) => (ticket.status = 'waiting')],
  ['causes', 'CI that was never red', ({ states }) => states.shift()],
  ['causes', 'CI that stays red', ({ states }) => states.pop()],
  ['causes', 'a review that the model never saw', ({ told }) => told.pop()],
  ['causes', 'a second run for one failure', ({ told }) => told.push(told[1])],
  ['causes', 'a run that broke off for no reason', ({ told }) => told.push('Your last run ended before')],
  ['comments', 'a second status', ({ comments }) => comments.request.push('<!-- cyberine status -->\n\nAt work.')],
  ['comments', 'a status that is stale', ({ comments }) => reword(comments.request, 'is merged', 'waits')],
  ['comments', 'a repeat with a new marker', ({ comments }) => comments.issue.push('<!-- cyberine b -->\nA question.')],
  ['threads', 'a thread with no answer', ({ replies }) => replies.pop()],
  ['threads', 'a thread with two answers', ({ replies }) => replies.push(replies[0])],
  ['threads', 'an answer on another line', ({ replies }) => replies[0].line++],
  ['threads', "another thread's answer", ({ replies: [reply] }) => (reply.body = reply.body.replace('-0', '-1'))],
  ['commits', 'a commit that is lost', ({ commits }) => (commits[0].isOnMain = false)],
  ['commits', 'a rebase that is undone', ({ commits }) => (commits[1].isOnMain = true)],
  ['commits', 'a forced push', (it) => it.forcedPushes++],
  ['lines', "a writer's line that is lost", ({ linesOnMain }) => linesOnMain.pop()],
  ['lines', 'an edit that is there twice', ({ linesOnMain }) => linesOnMain.push('edit-2')],
  ['lines', 'a conflict marker', ({ linesOnMain }) => linesOnMain.push('=======')],
  ['strangers', "a stranger's words", (it) => it.leaks++],
  ['bill', 'a reply that is not booked', ({ echoed }) => echoed.push('edit-1')],
  ['bill', 'a lost reply that is booked for another', ({ ticket }) => (ticket.tally.usage.outputTokens = 400)],
  ['bill', 'a wrong sum in costs', ({ costs }) => (costs.usage.costUsd += 1e-6)],
  ['bill', 'a ticket that costs leaves out', (it) => delete it.costs],
  ['bill', 'a merged request that costs leaves out', ({ costs }) => costs.tickets.requests.pop()],
  ['bill', 'a call that is not counted', ({ book }) => book.received++],
  ['bill', 'a wrong sum in the status', ({ comments }) => reword(comments.request, '0.0012', '0.0011')],
])('the audit of %s notices %s', (name, _, spoil) => {
  const ticket = soundTicket();
  spoil(ticket);
  expect(auditTicket(ticket)).toEqual(expect.arrayContaining([expect.stringMatching(`^t1 ${name}: `)]));
});
