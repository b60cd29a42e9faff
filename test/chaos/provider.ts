import { once } from 'node:events';
import { createServer } from 'node:net';
import { setTimeout as sleep } from 'node:timers/promises';
import { endless } from '../support/processes';
import { startScriptedModel } from '../support/scripted-model';
import { chance } from './random';

const FAULT_RATE = 0.1;
const FAULTS = [
  { status: 429, headers: { 'retry-after': '1' } },
  { status: 429 },
  { status: 503 },
  { text: 'Half a', fault: 'reset' },
  { text: 'Half a', fault: 'close' },
];

/** The requests of one run that meets no fault. */
export const REQUESTS_PER_RUN = 11;

/**
 * Plays every agent, and fails now and then. A task is `RUN ROLE`. Each edit has a token that no other call has, and
 * each command reports its token to a listener, which is an effect that no checkpoint takes back.
 * `paceMs` is the longest that a reply takes; a command takes up to three times that.
 */
export async function startProvider(seed, paceMs) {
  const executions = [];
  const listener = createServer((socket) => {
    socket.on('data', (token) => executions.push(String(token))).on('error', () => undefined);
  });
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const straggler = endless();
  const asked = new Map();
  const books = new Map();

  const write = (token) => ['write_file', { path: `edits/${token}`, content: token }];
  const command = (token) => {
    const report = `printf ${token} > /dev/tcp/127.0.0.1/${listener.address().port}`;
    const pause = `sleep ${((chance(seed, token) * paceMs * 3) / 1000).toFixed(2)}`;
    return ['run_bash', { command: `${straggler.command} & ${report}; echo ${token} >> log; ${pause}` }];
  };
  const delegate = (task, tools) => ['delegate_subtask', { task, tools }];
  const turns = (run, token) => ({
    root: [
      [write(`${token}-w`), command(`${token}-c`)],
      [delegate(`${run} writer`, ['write_file', 'run_bash'])],
      [delegate(`${run} reader-a`, ['list_dir']), delegate(`${run} reader-b`, ['list_dir'])],
      [command(`${token}-c`)],
    ],
    writer: [[command(`${token}-c`), write(`${token}-w`)]],
    'reader-a': [[['list_dir']]],
    'reader-b': [[['list_dir']]],
  });

  const script = async ({ task, turn, signal }) => {
    const [run, role] = task.split(' ');
    const step = `${run}-${role}-${turn}`;
    asked.set(step, (asked.get(step) ?? 0) + 1);
    const token = `edit-${step}-${asked.get(step)}`;
    const book = books.get(run) ?? { received: 0, answered: 0, faults: 0 };
    books.set(run, book);
    book.received++;
    await sleep(chance(seed, `${token} wait`) * paceMs);
    if (chance(seed, `${token} fails`) < FAULT_RATE) {
      book.faults++;
      return FAULTS[Math.floor(chance(seed, `${token} how`) * FAULTS.length)];
    }
    if (!signal.aborted) book.answered++;
    const calls = turns(run, token)[role][turn - 1];
    return calls ? { calls, reasoning: 'Next step.' } : { text: 'Done.', reasoning: 'All done.' };
  };
  const model = await startScriptedModel(script, { dialect: 'deepseek', keepRequests: false });
  const close = () => Promise.all([model.close(), listener.close()]);
  return { model, books, executions, straggler, close };
}
