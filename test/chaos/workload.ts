import { endless } from '../support/processes';
import { chance } from './random';

/** `turns` are the root's, before its answer. A run with no `source` works in a scratch folder. */
const KINDS = {
  answer: { turns: [] },
  write: { turns: ['write'] },
  command: { source: 'local', turns: ['command'] },
  delegating: { turns: ['write', 'writer', 'readers', 'command'] },
  background: { source: 'local', setup: true, turns: ['background', 'command'] },
  branch: { source: 'local', publish: {}, turns: ['isolated', 'write'] },
  everything: {
    source: 'forge',
    setup: true,
    publish: { pullRequest: true },
    turns: ['background', 'commit', 'isolated', 'write'],
  },
};
/** Runs take these in turn. Most are light, so that a thousand fit on a small machine, and the first six differ. */
const MIX = `everything delegating branch command background write command write answer answer
  answer write answer command answer answer write answer answer answer
  answer answer branch answer write answer background answer command answer
  write delegating answer write answer command answer write answer answer`.split(/\s+/);

const CHILDREN = { writer: ['writer'], readers: ['reader-a', 'reader-b'], isolated: ['isolated-a', 'isolated-b'] };
const CHILD_TURNS = { writer: ['command'], reader: ['read'], isolated: ['commit'] };

export const numberOf = (run) => Number(run.slice(1));

/** What the run `rN` does. */
export function planOf(run) {
  const kind = KINDS[MIX[(numberOf(run) - 1) % MIX.length]];
  const children = kind.turns.flatMap((turn) => CHILDREN[turn] ?? []);
  return { ...kind, children, requests: kind.turns.length + 1 + 2 * children.length };
}

/** Runs share a setup, and so its cache, with some of the others. */
const stampOf = (run) => `stamp-${numberOf(run) % 7}`;
const isSetUp = (run) => `grep -qx ${stampOf(run)} build/stamp`;

export function inputOf(run, repo) {
  const { setup, publish } = planOf(run);
  const commands = { setup: `mkdir build && echo ${stampOf(run)} > build/stamp`, check: isSetUp(run) };
  return { task: `${run} root.`, workspace: repo && { repo }, publish, ...(setup && commands) };
}

/**
 * The model's calls. Each edit adds its token, which no other call has, as a line to a file in `edits/`. Each command
 * also tells the witness its token and leaves a process behind, and takes up to three times `paceMs`.
 */
export function workload({ seed, paceMs, witness }) {
  const straggler = endless().command;

  function replyOf({ run, role, turn, token }) {
    const start = `${planOf(run).setup ? `${isSetUp(run)} || exit 1; ` : ''}${witness.report(token)}; ${straggler} &`;
    const pause = `sleep ${((chance(seed, token) * paceMs * 3) / 1000).toFixed(2)}`;
    const edit = `${start} mkdir -p edits && echo ${token} >> edits/${role} && ${pause}`;
    const delegate = (roles, options) =>
      roles.map((child) => ['delegate_subtask', { task: `${run} ${child}.`, ...options }]);
    const calls = {
      read: [['list_dir']],
      write: [['write_file', { path: `edits/${role}-${turn}`, content: `${token}\n` }]],
      command: [['run_bash', { command: edit }]],
      commit: [['run_bash', { command: `${edit} && git add edits && git commit -qm ${token}` }]],
      background: [['run_bash', { command: `${start} while sleep 1; do echo >> ticks; done`, background: true }]],
      writer: delegate(CHILDREN.writer, { tools: ['run_bash'] }),
      readers: delegate(CHILDREN.readers, { tools: ['list_dir'] }),
      isolated: delegate(CHILDREN.isolated, { tools: ['run_bash'], isolated: true }),
    };
    const turns = role === 'root' ? planOf(run).turns : CHILD_TURNS[role.split('-')[0]];
    return turn <= turns.length ? { calls: calls[turns[turn - 1]] } : { text: `${run} ${role} is done.` };
  }
  return { replyOf, straggler };
}
