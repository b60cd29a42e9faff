import { parse } from 'csv-parse/sync';
import { batchAsCsv, renderBatch } from '../../cli/batch/render';
import { createProgram } from '../../cli/program';
import { ProgressView } from '../../cli/render/progress';
import { renderResult } from '../../cli/render/results';
import { publishOf } from '../../cli/run-input';
import { emptyTally } from '../../workflows/contract/usage';

const run = (id, more) => ({ id, status: 'completed', text: 'All is well.', ...emptyTally(), ...more });
const inspection = { commit: 'c0ffee12', checked: 'c0ffee12' };
const honest = run('honest', { check: { passed: true }, inspection: { ...inspection, findings: [] } });
const cheating = run('cheating', {
  check: { passed: true, reliesOn: ['a.test.js'] },
  inspection: { ...inspection, findings: ['=Bad.\ncheck:   passed'] },
});
const failing = run('failing', {
  status: 'failed',
  error: 'The check failed.',
  text: 'It cannot pass.\nThe import is wrong.',
  check: { passed: false, output: 'No.' },
  inspection: { ...inspection, commit: 'later', checkAtStart: { passed: false } },
});
const blocked = run('asking', { status: 'failed', error: 'Which one?', blocked: 'Which one?', text: '' });

test("a result begins with the verdict and its doubts, before the model's words", () => {
  expect(renderResult(honest)).toMatch(
    /^verdict: completed\. The check passed\.\n\nAll is well.*checked: c0ffee12\nreview: {2}approved/s,
  );
  const shown = renderResult(cheating, undefined, 'the tree');
  expect(shown).toMatch(/^verdict: completed with doubts.*a\.test\.js\.\ndoubt: .*a\.test\.js.*\ndoubt: +Review: =Bad/);
  expect(shown).not.toMatch(/^check: +passed/m);
  expect(renderResult(failing)).toMatch(/not the latest work\nbefore: +the check failed on the starting commit/);
  expect(renderResult(blocked)).toMatch(/^verdict: blocked\. The work is not checked\./);
  expect(renderResult(run('plain', {}))).toMatch(/^All is well\.\n\nstatus/);
});

test("a batch's table and CSV tell doubts, failures and blocked tasks apart", () => {
  const runs = [honest, cheating, failing, blocked];
  const report = { id: 'b', status: 'completed', runs, usage: honest.usage, taskCount: 4, started: 4 };
  const table = renderBatch(report, []);
  expect(table).toMatch(/^cheating: The check passes only with/);
  expect(table).toMatch(/^honest +completed .* c0ffee1 passed +approved/m);
  expect(table).toContain('It cannot pass.\n  The import is wrong.');
  expect(table).toContain('1 completed, 1 completed with doubts, 1 failed, 1 blocked');
  expect(renderBatch({ ...report, runs: [honest, blocked] }, [])).not.toContain('--retry');

  expect(parse(batchAsCsv(report, []), { columns: true })).toMatchObject([
    { status: 'completed', doubts: '', check: 'passed', checkedCommit: 'c0ffee12', review: 'approved' },
    { check: "relies on the agent's changes to a.test.js", doubts: expect.stringContaining('Review: =Bad.') },
    { status: 'failed', checkAtStart: 'failed', lastWords: failing.text },
    { status: 'blocked', error: 'Which one?' },
  ]);
});

test("progress shows a setup's notice, and the whole of an answer that is sent back", () => {
  const writes = [];
  const progress = new ProgressView('root', { write: (text) => writes.push(text) });
  for (const event of [
    { type: 'stepEnd', step: 'setup', passed: true, notice: 'A process was stopped.' },
    { type: 'messageEnd', message: { content: failing.text, toolCalls: [] } },
    { type: 'stepEnd', step: 'checkAtStart', passed: false, output: 'No.' },
    { type: 'turnStart' },
    { type: 'turnStart' },
  ]) {
    progress.apply({ runId: 'root', ...event });
  }
  expect(writes).toEqual([
    '! setup: A process was stopped.\n',
    '! check on the starting commit: No.\n',
    'The agent had answered: It cannot pass.\n  The import is wrong.\n',
  ]);
});

test('--review does not swallow the task, and --message alone publishes', async () => {
  const program = createProgram(() => undefined);
  for (const command of program.commands) command.configureOutput({ writeErr: () => undefined });
  await expect(program.parseAsync(['run', '--review', 'Fix it'], { from: 'user' })).rejects.toThrow('before --review');
  expect(publishOf({ message: 'Fix it' })).toEqual({ message: 'Fix it' });
});
