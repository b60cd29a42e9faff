import { audit } from '../chaos/audit';
import { chaos } from '../chaos/chaos';

const deadlineMs = 600_000;
let outcome;

beforeAll(async () => {
  outcome = await chaos({
    seed: 'short',
    runs: 8,
    faults: ['kill', 'freeze+key', 'restart+remote', 'deploy'],
    downSeconds: [0, 3],
    paceMs: 100,
    deadlineMs,
    settings: { podTimeoutSeconds: 3 },
    agent: { retry: { firstDelayMs: 100 } },
  });
}, deadlineMs + 200_000);

test('runs of every kind come through a kill, a freeze, a restart, a lost remote, a deploy and a new key', () => {
  const { figures, problems } = outcome;
  expect(problems).toEqual([]);
  expect(figures).toMatchObject({ completed: 8, subagents: 7, isolated: 4, branches: 2, pullRequests: 1 });
  const covered = `ofNewAgents checksPassed chatAnswers responsesAnswers messagesAnswers fallbackAnswers keyRefusals
    mergeChildrenLost pushBranchLost openPullRequestLost`.split(/\s+/);
  expect(covered.filter((name) => !(figures[name] > 0))).toEqual([]);
});

const command = { name: 'run_bash', token: 'edit-r1-root-9-1', outcome: 'ok', input: { background: true } };
const heard = { token: command.token, endedAt: 0 };
const hear = (run, ...commands) => run.calls.push(command) + run.commands.push(...commands);

test.each([
  ['endings', 'a subagent that failed', (run) => (run.children[0].status = 'failed')],
  ['endings', 'a subagent that ran twice', (run) => run.children.push(run.children[0])],
  ['endings', 'a call that failed', (run) => run.calls.push({ ...command, outcome: 'error' })],
  ['endings', 'a check that did not run', (run) => delete run.report.check],
  ['edits', 'an edit that is lost', (run) => run.edits.pop()],
  ['edits', 'an edit that is there twice', (run) => run.edits.push(run.edits[0])],
  ['merges', 'an edit undone and made again', (run) => run.changes.push(`-${run.edits[0]}`, `+${run.edits[0]}`)],
  ['merges', 'a false report of a merge', (run) => run.calls.forEach((call) => (call.content = flip(call.content)))],
  ['commands', 'a command that ran twice', (run) => hear(run, heard, heard)],
  ['commands', 'a command that never ran', (run) => hear(run)],
  ['commands', 'a command that history lacks', (run) => run.commands.push(heard)],
  ['processes', 'a process that lives on', (run) => hear(run, { ...heard, endedAt: Infinity })],
  ['branch', 'a second branch', (run) => run.branches.push(run.branches[0])],
  ['branch', 'a second push', (run) => run.branches[0].updates++],
  ['branch', 'a commit that is there twice', ({ branches: [{ subjects }] }) => subjects.push(subjects[0])],
  ['branch', 'a branch at another commit', (run) => (run.branches[0].commit = 'other')],
  ['branch', 'a branch with other files', (run) => (run.branches[0].tree = 'other')],
  ['pullRequest', 'a second request', (run) => run.pullRequests.push(run.pullRequests[0])],
  ['pullRequest', 'a closed request', (run) => (run.pullRequests[0].state = 'closed')],
  ['pullRequest', 'a report that is there twice', ({ pullRequests: [request] }) => (request.body += request.body)],
  ['books', 'calls that are not counted', (run) => (run.book.received += 1000)],
  ['books', 'calls that are booked, but were not answered', (run) => (run.book.answers = [])],
  ['books', 'calls that are booked to no model', (run) => (run.report.usageByModel = {})],
])('the audit of %s notices %s', (name, _, spoil) => {
  const run = structuredClone(outcome.evidence[0]);
  spoil(run);
  expect(audit(run)).toEqual(expect.arrayContaining([expect.stringMatching(`^r1 ${name}: `)]));
});

const flip = (content) => (content.includes('Its work is merged') ? '' : 'Its work is merged');
