import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { runFromWarmShell } from '../../activities/support/warm-shells';
import { folder } from '../support/files';
import { until } from '../support/wait';

const { PATH } = process.env;
const sh = (script, options = {}, ...args) => runFromWarmShell('sh', ['-c', script, 'sh', ...args], options);
const shellId = async () => Number((await sh('echo $PPID')).stdout);

test('arguments, variables and input arrive as they are, and nothing of them stays for the next program', async () => {
  const text = `it's "$(echo x)" \`y\` \\ %s * \n ü \u0081 🙂`;
  const input = Buffer.from(Array.from({ length: 512 }, (_, at) => at % 256));
  const ran = await sh(
    'printf %s "$1$ODD" >&2; cat; exit 3',
    { env: { PATH, ODD: text, 'A B': '', UID: '1' }, input },
    text,
  );
  expect([ran.status, ran.stderr, ran.stdout.equals(input)]).toEqual([3, text + text, true]);
  await sh('true', { input: 'unread' });
  expect(String((await sh('echo "[$ODD$HOME]"; cat', { env: { PATH } })).stdout)).toBe('[]\n');
});

test('large input and output pass whole, also side by side', async () => {
  const sizes = [0, 15_000, 3_000_000];
  const runs = await Promise.all(sizes.map((size) => sh('cat; head -c 999999 /dev/zero', { input: 'x'.repeat(size) })));
  expect(runs.map(({ stdout }) => stdout.length - 999_999)).toEqual(sizes);
});

test('a cancel kills the program and its children, and later programs still run', async () => {
  const mark = join(folder(), 'mark');
  const cancel = new AbortController();
  const running = sh('touch "$1"; sleep 600 & wait', { signal: cancel.signal }, mark);
  await until(() => existsSync(mark));
  cancel.abort(new Error('Cancelled'));
  await expect(running).rejects.toThrow('Cancelled');
  expect((await sh('true')).status).toBe(0);
});

test('what the child of a failed program goes on writing reaches no later result', async () => {
  expect((await sh('yes >&2 & exit 1')).status).toBe(1);
  expect(await sh('true')).toMatchObject({ status: 0, stderr: '' });
});

test('a shell is used again, and ends once it has been idle for a minute', async () => {
  // A failure ends its shell, so these leave none from earlier tests.
  await Promise.all(Array.from({ length: 5 }, () => sh('false')));
  jest.useFakeTimers({ doNotFake: ['nextTick', 'setImmediate'] });
  const [id, again] = [await shellId(), await shellId()];
  jest.advanceTimersByTime(60_000);
  jest.useRealTimers();
  expect(again).toBe(id);
  await until(() => !existsSync(`/proc/${id}`));
  expect(await shellId()).not.toBe(id);
});
