// The runs that `record-histories.js` records.
const { mkdirSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');

const calls = (...list) => ({ calls: list });
const READ = ['read_file', { path: 'a.txt' }];
const child = (task, more) => ['delegate_subtask', { task, tools: ['read_file'], ...more }];
const write = (path) => ['write_file', { path, content: 'new' }];
const bash = (command) => ['run_bash', { command }];
const HANG = { fault: 'hang' };
const OVERFLOW = { status: 400, error: "This model's maximum context length is 1000 tokens." };
/** It runs until `stage.gate.open()`. */
const GATED = bash('touch "$GATE/reached"; until [ -e "$GATE/opened" ]; do sleep 0.1; done');

const everyTool = () => [
  calls(['list_dir', {}], ['find_files', { glob: '*.txt' }], ['grep_files', { pattern: 'old' }], READ),
  calls(write('b.txt'), ['edit_file', { path: 'a.txt', old_text: 'old', new_text: 'older' }], bash('cat a.txt b.txt')),
  '',
  calls(child('one round', { max_tool_rounds: 1 })),
  'Done.',
];

const isolated = (task) => child(task, { tools: ['write_file'], isolated: true });
const reads = (count) => Array(count).fill(calls(READ));
const GIT = 'git -c user.name=Test -c user.email=test@example.com';

/** Each task's replies, in order. A scenario's name is its root's task. */
const replies = () => ({
  tools: [{ status: 503 }, calls(READ, READ, write('b.txt')), 'Done.'],
  delegation: [calls(child('reader'), child('broken')), 'Done.'],
  reader: [calls(READ), 'Read.'],
  broken: [{ status: 401 }],
  approval: [calls(write('ask-1.txt'), write('ask-2.txt')), 'Done.'],
  compaction: [calls(READ), OVERFLOW, 'Done.'],
  detours: [{ finish: 'content_filter' }, calls(READ), OVERFLOW, 'Done.'],
  'USER: detours': [{ status: 400 }, { status: 400 }],
  'one-turn-fallback': [...Array(3).fill({ status: 503 }), calls(READ), { status: 503 }, 'Done.'],
  'empty-summary': [calls(READ), calls(READ), OVERFLOW, 'Done.'],
  'USER: empty-summary': [' '],
  continued: [calls(READ), 'Done.'],
  cancel: [calls(child('cancelled'))],
  cancelled: [HANG],
  'terminated-child': [calls(child('terminated')), 'Done.'],
  terminated: [HANG],
  failure: [{ status: 401 }],
  rejoin: [calls(GATED), 'Done.'],
  restart: [calls(GATED), 'Done.'],
  move: [calls(write('b.txt')), calls(child('moved', { tools: ['run_bash'] })), calls(READ), 'Done.'],
  moved: [calls(GATED), 'I was moved.'],
  'move-at-approval': [calls(write('ask-1.txt')), 'Done.'],
  'move-in-turn': [HANG, 'Done.'],
  fork: [calls(write('b.txt')), calls(write('c.txt')), 'Done.', calls(READ), 'Done another way.'],
  'built-ins': everyTool(),
  'built-ins-in-code': everyTool(),
  'built-ins-compacted': [calls(READ), calls(READ), OVERFLOW, 'Done.'],
  'one round': [calls(READ), 'It says older.'],
  checkpoints: [
    calls(bash('echo two >> a.txt; git -c user.name=Test -c user.email=test@example.com commit -qam Two')),
    calls(bash(String.raw`rm AGENTS.md; printf '\0\377' > tool; chmod +x tool; ln -s a.txt link`)),
    calls(write('sub/né.txt')),
    'Done.',
  ],
  job: [calls(write('.github/workflows/ci.yml')), 'Done.', calls(write('b.txt')), 'Done.'],
  ticket: [calls(['report_blocked', { reason: 'Where?' }]), calls(write('b.txt')), 'Done.', 'It is right.', HANG],
  joined: [calls(write('b.txt')), calls(GATED), 'Done.'],
  verdicts: [
    ...[calls(write('b.txt')), 'Done.'],
    ...[calls(bash('echo true > check.sh')), 'Done.'],
    ...[calls(write('c.txt')), 'Done.'],
  ],
  reviewer: [['Add c.txt.'], []].map((findings) => calls(['submit_result', { findings }])),
  blocked: [calls(write('b.txt')), calls(['report_blocked', { reason: 'Which file?' }])],
  isolated: [calls(isolated('left'), isolated('right')), 'Done.'],
  left: [calls(write('left.txt')), 'Written.'],
  right: [calls(write('right.txt')), 'Written.'],
  budget: [calls(child('reader'), child('spender')), ...reads(20)],
  spender: reads(20),
  delegator: [calls(child('reader'), child('one round')), 'Done.'],
  brief: ['Done.'],
  unpatched: [calls(child('brief')), calls(READ), 'Done.'],
  background: [calls(['run_bash', { command: 'sleep 600', background: true }]), 'Done.'],
  'built-ins-4854d15': [calls(['grep_files', { pattern: 'OLD', ignore_case: true, context: 1 }]), ...everyTool()],
  stranded: [calls(isolated('left'), isolated('right')), calls(READ), 'Done.'],
  'stranded-claims': [calls(...Array(6).fill(child('glance'))), 'Done.'],
  glance: Array(6).fill('Seen.'),
  'git-state': [
    calls(bash(`git switch -qc side; echo side > a.txt; ${GIT} commit -qam Side; git tag v1; git switch -qc work @~`)),
    calls(bash(`echo stashed > a.txt; ${GIT} stash -q; echo work > a.txt; ${GIT} commit -qam Work`)),
    calls(bash(`${GIT} merge side; echo staged > b.txt; git add b.txt; echo unstaged >> b.txt`)),
    'Done.',
  ],
});

/** Keeps the run's checkpoint remote as a bundle, with what it takes to find the run there. */
const keepCheckpoints =
  (name) =>
  async ({ run, output, remote, git, cli }) => {
    const { checkpoint, checkpointSource } = await run.result();
    const dir = join(output, name);
    mkdirSync(dir, { recursive: true });
    git(remote, 'bundle', 'create', join(dir, 'remote.bundle'), '--all');
    const base = git(remote, 'rev-list', '--max-parents=0', checkpoint);
    const key = checkpointSource.refs.split('/')[2];
    writeFileSync(join(dir, 'run.json'), `${JSON.stringify({ key, base, commit: checkpoint })}\n`);
    writeFileSync(join(dir, 'work.patch'), (await cli(['diff', run.id])).stdout);
  };

const killedInCall = (sameHome) => async (stage) => {
  await stage.gate.reached();
  await stage.replacePod('SIGKILL', { sameHome });
};

/**
 * `status`: how it ends, if not as completed. `repo`: in a checkout. `builtIns`: with the default prompt and tools.
 * `cassette`: keep one too, as `exported` from history or as written `in code`. `history: false`: keep none.
 * `input`, `files`: more of the run's input, and of its repo. `batch`: its `tasks` and `options`, in place of one run.
 * `tends`: a tender on the mock `forge`, in place of one run.
 * `beside`: an older `release` takes some of the workflow tasks, or with `takesAll` every one.
 * `act` may return another run to keep.
 */
const SCENARIOS = {
  tools: {},
  delegation: { cassette: 'exported' },
  approval: {
    async act({ run, until }) {
      await until(async () => (await run.approvals()).length > 0);
      await run.steer('Be brief.');
      await run.approve('1.1');
      await until(async () => (await run.approvals())[0]?.id === '1.2');
      await run.deny('1.2', 'Not that one.');
    },
  },
  compaction: {},
  unpatched: { config: { continueAsNew: { events: 1 } } },
  continued: { config: { continueAsNew: { events: 1 } } },
  cancel: { status: 'cancelled', act: ({ run, asked }) => asked('cancelled').then(() => run.cancel()) },
  'terminated-child': {
    act: ({ run, asked, client }) =>
      asked('terminated').then(() => client.workflow.getHandle(`${run.id}/1.1`).terminate()),
  },
  failure: { status: 'failed' },
  rejoin: {
    repo: true,
    builtIns: true,
    async act({ gate, serverOutage }) {
      await gate.reached();
      await serverOutage(gate.open);
    },
  },
  restart: { builtIns: true, act: killedInCall(true) },
  move: { repo: true, builtIns: true, cassette: 'exported', act: killedInCall(false) },
  'move-at-approval': {
    repo: true,
    async act({ run, until, replacePod }) {
      await until(async () => (await run.approvals()).length > 0);
      await replacePod('SIGTERM');
      await run.approve();
    },
  },
  'move-in-turn': { repo: true, act: ({ run, asked, replacePod }) => asked(run.id).then(() => replacePod('SIGKILL')) },
  fork: {
    repo: true,
    async act({ run, runs, agent }) {
      await run.result();
      return runs.start(agent.id, { task: 'Try another way.', from: { id: run.id, turn: 2 } }, { id: 'forked' });
    },
  },
  'built-ins': { repo: true, builtIns: true, cassette: 'exported' },
  'built-ins-in-code': { builtIns: true, cassette: 'in code', history: false },
  'built-ins-compacted': { builtIns: true, cassette: 'exported', history: false },
  checkpoints: { history: false, repo: true, builtIns: true, act: keepCheckpoints('checkpoints') },

  // Those above were recorded from 3c65ac1, and these from 4854d15.
  job: {
    repo: true,
    builtIns: true,
    input: { setup: 'true', check: 'test -e b.txt', publish: { branch: 'cyberine/job', pullRequest: true } },
    async act({ run, until }) {
      await until(async () => (await run.approvals()).length > 0);
      await run.approve('publish');
    },
  },
  isolated: { repo: true },
  budget: { status: 'budget_exceeded', input: { budget: { maxCostUsd: 0.001, maxTotalTokens: 5000 } } },
  batch: { batch: { tasks: ['delegator', 'spender', 'brief'], options: { concurrency: 2, maxCostUsd: 0.0015 } } },
  'batch-cancelled': {
    status: 'cancelled',
    batch: { tasks: ['brief', 'cancelled', 'reader'], options: { concurrency: 1 } },
    act: ({ run, asked }) => asked('cancelled').then(() => run.cancel()),
  },
  background: { repo: true, builtIns: true },
  'built-ins-4854d15': { repo: true, builtIns: true, cassette: 'exported', history: false },
  'git-state': { history: false, repo: true, builtIns: true, act: keepCheckpoints('git-state') },

  // These were recorded from b09a857, which cannot replay them.
  stranded: { repo: true, beside: { release: '3c65ac1', takesAll: true } },
  'stranded-claims': { input: { budget: { maxCostUsd: 1 } }, beside: { release: '4854d15' } },

  // These need the capability `verdicts`. The first fails its check, weakens it, and is sent back by its review.
  verdicts: {
    repo: true,
    builtIns: true,
    files: { 'check.sh': 'test -e missing\n' },
    input: { check: 'sh check.sh', review: true, publish: { branch: 'cyberine/verdicts', pullRequest: true } },
  },
  blocked: { status: 'failed', repo: true, builtIns: true, input: { check: 'true' } },

  // These two were recorded from e43ddef, whose turns each begin with the agent's own model.
  'one-turn-fallback': { fallback: true },
  'empty-summary': { builtIns: true, cassette: 'exported', history: false },
  // A refusal, a turn that begins with the fallback, and a summary that no model gives.
  detours: { fallback: true },

  // A person pushes to the branch while the run works.
  joined: {
    repo: true,
    builtIns: true,
    input: { check: 'test -e b.txt', publish: { branch: 'cyberine/joined', pullRequest: true } },
    async act({ gate, git, source }) {
      await gate.reached();
      git(source, 'checkout', '-b', 'cyberine/joined');
      git(source, 'commit', '--allow-empty', '--message', 'Theirs');
      git(source, 'checkout', 'main');
      gate.open();
    },
  },

  // A question, a request, a review, and a run for red CI that the tender's cancel cuts off.
  ticket: {
    status: 'cancelled',
    tends: true,
    builtIns: true,
    async act({ run, runs, forge, until }) {
      const issue = forge.openIssue({ title: 'ticket', body: '', labels: ['cyberine'] });
      const ticket = await until(() => runs.findTicket(issue.url));
      const reaches = (status, count) =>
        until(() => ticket.report().then((now) => now.status === status && now.runs.length === count));
      await reaches('blocked', 1);
      await ticket.steer('In b.txt.');
      await reaches('waiting', 2);
      const [pull] = forge.pulls;
      forge.review(pull, { verdict: 'changes', lines: [{ path: 'b.txt', line: 1, body: 'Is this right?' }] });
      await ticket.poke();
      await reaches('waiting', 3);
      forge.check(forge.tip(pull.branch), { name: 'test', state: 'failed' });
      await reaches('working', 4);
      await run.cancel();
    },
  },
};

module.exports = { replies, SCENARIOS };
