import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { sourceRepo, withSubmodule } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { bash, byTask, echo, rig } from '../support/rig';
import { until } from '../support/wait';
import { hasSandbox } from '../tools/harness';

const PLACES = {
  off: ['"$TMPDIR"', 'build'],
  required: ['/tmp', '/dev/shm', '~', '~/.npm/_npx', 'build'],
};

/** Puts a script in each place, which names itself by its absolute path. All print one id, which is new for each setup. */
const installIn = (places) =>
  `id=$(date +%s)-$RANDOM$RANDOM; for p in ${places.join(' ')}; do mkdir -p $p/tool; p=$(realpath $p)/tool; ` +
  'echo $id >$p/id; echo "cat $p/id" >$p/run; chmod +x $p/run; done';
const useIn = (places) => `set -e; ${places.map((place) => `${place}/tool/run`).join('; ')}`;

describe.each(hasSandbox ? ['off', 'required'] : ['off'])('with sandbox %s', (sandbox) => {
  const places = PLACES[sandbox];
  const job = () => ({ workspace: { repo: sourceRepo() }, setup: installIn(places), check: useIn(places) });

  test('a run from the cache gets all that the setup left, and nothing of the first model', async () => {
    const script = byTask({
      cold: [bash(`${useIn(places)}; touch "$TMPDIR/mine"`), echo],
      warm: [bash(`${useIn(places)}; test ! -e "$TMPDIR/mine"`), echo],
    });
    const { run } = await rig(script, { worker: { sandbox } });
    const input = job();
    const cold = await run('cold', input);
    expect(cold.text).toMatch(new RegExp(`^(\\d+-\\d+\\n){${places.length}}$`));
    expect(await run('warm', input)).toMatchObject({ text: cold.text, check: { passed: true, output: cold.text } });
  });

  test('so does a run that moves to a pod whose cache has its setup', async () => {
    const script = byTask({ moved: [bash(useIn(places)), echo], first: ['Done.'] });
    const agent = { permissions: [{ tool: 'run_bash', action: 'ask' }] };
    const env = { CYBERINE_CHECKPOINT_REMOTE: join(folder(), 'remote.git') };
    const { start, run, restart } = await rig(script, { agent, worker: { sandbox, podTimeoutSeconds: 3, env } });
    const input = job();
    const moved = await start('moved', input);
    await until(async () => (await moved.approvals()).length);
    await restart({ home: folder() });
    const { check } = await run('first', input);
    await moved.approve();
    expect(await moved.result()).toMatchObject({ text: check.output, check: { passed: true } });
  });
});

test('a run from the cache gets the ignored files of a submodule', async () => {
  const places = ['lib/lib/build'];
  const { run } = await rig(() => 'Done.', { worker: { sandbox: hasSandbox ? 'required' : 'off' } });
  const repo = withSubmodule(withSubmodule(sourceRepo()));
  const input = { workspace: { repo }, setup: installIn(places), check: useIn(places) };
  const { check } = await run('cold', input);
  expect(await run('warm', input)).toMatchObject({ check: { passed: true, output: check.output } });
});

test('without the sandbox, a setup that installs only outside the checkout runs for each run', async () => {
  const log = join(folder(), 'log');
  const { run } = await rig(() => 'Done.');
  const input = { workspace: { repo: sourceRepo() }, setup: `echo ran >>${log}` };
  await run('first', input);
  await run('second', input);
  expect(readFileSync(log, 'utf8')).toBe('ran\nran\n');
});

(hasSandbox ? describe : describe.skip)('in the sandbox', () => {
  test('a sandboxed setup cannot write to /var/tmp, which the cache does not keep', async () => {
    const { run } = await rig([], { worker: { sandbox: 'required' } });
    const result = await run('cold', { workspace: { repo: sourceRepo() }, setup: 'test -w /var/tmp' });
    expect(result).toMatchObject({ status: 'failed', error: expect.stringContaining('The setup failed') });
  });
});
