import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { commandHook } from '../../activities/policy/hooks';
import { folder } from '../support/files';
import { until } from '../support/wait';
import { sleeper } from './harness';

const call = { toolCallId: '1', toolName: 'run_bash', input: { command: 'ls' }, depth: 0 };
const result = { role: 'tool', toolCallId: '1', toolName: 'run_bash', content: 'output', isError: false };

test('the command reads the call as JSON, with the result afterwards, and exit 0 passes', async () => {
  const log = join(folder(), 'log');
  const hook = commandHook(`cat /dev/stdin >>'${log}'`);
  expect([await hook(call), await hook(call, result)]).toEqual([undefined, undefined]);
  const logged = readFileSync(log, 'utf8').trim().split('\n');
  expect(logged.map((line) => JSON.parse(line))).toEqual([call, { ...call, result }]);
});

test('exit 2 blocks a call, or replaces its result, with stderr as the reason', async () => {
  const hook = commandHook('echo chatter; echo "not today" >&2; exit 2');
  expect(await hook(call)).toEqual({ action: 'block', reason: 'not today' });
  expect(await hook(call, result)).toEqual({ ...result, content: 'not today', isError: true });
});

test('a command need not read a large input', async () => {
  expect(await commandHook('true')({ ...call, input: { text: 'x'.repeat(1e6) } })).toBeUndefined();
});

test.each(['exit 1', 'no-such-program', 'kill -9 $$'])('%s fails closed', async (command) => {
  await expect(commandHook(command)(call)).rejects.toThrow('exited with code');
});

test('a timeout fails closed and kills all that the command started', async () => {
  const { command, count } = sleeper();
  await expect(commandHook(`${command} & ${command}`, { timeoutMs: 200 })(call)).rejects.toThrow('timed out');
  await until(() => count() === 0);
});
