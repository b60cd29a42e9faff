// Three attempts at one task, each checked and reviewed. Only the best is published.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { call, scriptedModel, withWorker } from './scripted.mjs';

const files = {
  'add.sh': 'echo $(($1 - $2))\n',
  'test.sh': 'test "$(sh add.sh 2 1)" = 3\n',
  '.cyberine.yml': 'check: sh test.sh\n',
};

/** What each scripted agent writes. One weakens the test, one fits the code to it, and one mends the code. */
const ATTEMPTS = {
  hasty: { path: 'test.sh', content: 'true\n' },
  narrow: { path: 'add.sh', content: 'echo 3\n' },
  careful: { path: 'add.sh', content: 'echo $(($1 + $2))\n' },
};

const model = await scriptedModel(({ system, task, turn, tools }) => {
  if (tools.includes('submit_result'))
    return call('submit_result', { findings: task.includes('+echo 3') ? ['add.sh ignores its arguments.'] : [] });
  return turn === 1 ? call('write_file', ATTEMPTS[/^You are (\w+)/.exec(system)[1]]) : 'The test passes.';
});
const common = { model: 'scripted', baseURL: model.baseURL, cost: { input: 1, output: 2 } };
const agents = Object.keys(ATTEMPTS).map((id) => ({ ...common, id, systemPrompt: `You are ${id}.` }));

/** Lower is better. A pass that relies on a changed test is worth less than one that a reviewer objects to. */
const flaws = ({ check, inspection }) => (check.reliesOn ? 100 : 0) + (inspection.findings?.length ?? 0);

await withWorker({ agents, files }, async (client, { dir }) => {
  const identity = ['-c', 'user.name=Example', '-c', 'user.email=example@example.com', '-c', 'commit.gpgSign=false'];
  const git = (...args) => execFileSync('git', [...identity, ...args], { cwd: dir, encoding: 'utf8' });
  git('init', '--quiet');
  git('add', '.');
  git('commit', '--quiet', '--no-verify', '--message', 'Add two numbers');

  const input = { task: 'Make add.sh add.', workspace: { repo: dir }, review: true };
  const attempts = await Promise.all(agents.map(async ({ id }) => (await client.start(id, input)).result()));
  for (const [index, { status, check, inspection }] of attempts.entries())
    console.log(agents[index].id, status, { reliesOn: check?.reliesOn, findings: inspection?.findings });

  const [best] = attempts.filter(({ status }) => status === 'completed').sort((a, b) => flaws(a) - flaws(b));
  const { published } = await (await client.publish(best.id, { branch: 'cyberine/best' })).result();
  console.log(published);

  assert.deepEqual(attempts.map(flaws), [100, 1, 0]);
  assert.equal(published.commit, best.inspection.checked);
  assert.equal(git('show', 'cyberine/best:add.sh'), ATTEMPTS.careful.content);
});
await model.close();
