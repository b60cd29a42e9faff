// The chaos run proves something only if each of its audits can fail.
import { audit, INPUT_TOKENS_PER_CALL } from './audit';

/** Made-up evidence, in the shape that `evidenceOf` gives, of a run `r1` that did all that its plan asks. */
function soundRun() {
  const [background, ...commits] = ['root-1', 'root-2', 'isolated-a-1', 'isolated-b-1'].map(
    (step) => `edit-r1-${step}-1`,
  );
  const written = 'edit-r1-root-4-1';
  const edits = [...commits, written];
  const roles = ['isolated-a', 'isolated-b'];
  const call = (name, input, more) => ({ name, input, outcome: 'ok', content: '', ...more });
  const usage = { inputTokens: 9 * INPUT_TOKENS_PER_CALL };
  const published = { branch: 'cyberine/r1-root', commit: 'tip', pullRequestUrl: 'https://forge.example/pulls/1' };
  const text = 'r1 root is done.';
  return {
    id: 'r1',
    report: {
      id: 'r1',
      status: 'completed',
      text,
      endedAt: new Date(0).toISOString(),
      check: { passed: true },
      published,
      usage,
      usageByModel: { own: usage },
      unmeteredCalls: 1,
    },
    children: roles.map((role, index) => ({ id: `r1/3.${index + 1}`, status: 'completed', task: `r1 ${role}.` })),
    calls: [
      call('run_bash', { background: true }, { token: background }),
      ...commits.map((token) => call('run_bash', { command: `git commit -qm ${token}` }, { token })),
      ...roles.map((role) =>
        call('delegate_subtask', { task: `r1 ${role}.`, isolated: true }, { content: 'Its work is merged.' }),
      ),
      call('write_file', {}, { token: written }),
    ],
    tree: 'tree',
    edits,
    changes: edits.map((token) => `+${token}`),
    branches: [
      {
        name: published.branch,
        commit: 'tip',
        tree: 'tree',
        updates: 1,
        subjects: [...commits, 'Merge isolated-b', 'r1 root.'],
      },
    ],
    pullRequests: [{ url: published.pullRequestUrl, state: 'open', body: text }],
    commands: [background, ...commits].map((token) => ({ token, endedAt: 0 })),
    book: { received: 10, answers: Array(9).fill({ model: 'own' }) },
  };
}

test('the audits find nothing wrong with a sound run', () => {
  expect(audit(soundRun())).toEqual([]);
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
  const run = soundRun();
  spoil(run);
  expect(audit(run)).toEqual(expect.arrayContaining([expect.stringMatching(`^r1 ${name}: `)]));
});

const flip = (content) => (content.includes('Its work is merged') ? '' : 'Its work is merged');
