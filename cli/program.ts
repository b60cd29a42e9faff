import { Command, Option } from 'commander';
import { VERSION } from '../activities/support/package-paths';
import { atLeast, dollars, type Flags, host, label, reviewer, time } from './flags';
import { EXIT, UsageError } from './terminal';

/** A command that has no other outcome than success or an error gives no exit code. */
type Handler = (flags: Flags, ...args: string[]) => Promise<number> | Promise<void>;

/** These flags do not go with `--retry`, which takes its tasks as they were. */
const TASK_DEFAULTS =
  'task dir repo ref subdir scratch from setup check review branch message pr outputSchema label'.split(' ');

const NOT_FOR_TICKETS = {
  dir: 'a ticket works in a checkout of its repository',
  scratch: 'a ticket works in a checkout of its repository',
  from: 'a ticket finds the run that opened its request',
  id: "a ticket's id comes from its address",
  record: 'a ticket has many runs, and "cyberine export" saves each',
  'output-schema': "a run's report is posted for people to read",
};

/** Each command's code is loaded when it runs, so that `--help` does not wait for Temporal's SDK. */
function lazily<Module>(load: () => Promise<Module>) {
  return <Name extends keyof Module>(name: Name) =>
    async () =>
      (await load())[name];
}

export function createProgram(exit: (code: number) => void): Command {
  const program = new Command('cyberine')
    .description('Coding agents that run as Temporal workflows.')
    .version(VERSION)
    .option('--config <file>', 'the config file (default: cyberine.config.* in this folder)')
    .option('--task-queue <name>', 'the shared task queue', 'cyberine')
    .option('--json', 'print JSON')
    .configureHelp({ showGlobalOptions: true })
    .exitOverride();

  const command = (usage: string, description: string, load: () => Promise<Handler>) => {
    const sub = program.command(usage).description(description);
    return sub.action(async () => {
      const flags = sub.optsWithGlobals<Flags>();
      if (flags.json && flags.csv) throw new UsageError('Pass either --json or --csv.');
      const code = await (await load())(flags, ...sub.args);
      exit(typeof code === 'number' ? code : EXIT.ok);
    });
  };
  const confining = (sub: Command) =>
    sub
      .option('--no-sandbox', "let the model's commands run unconfined")
      .option('--allow-host <host>', 'let commands reach this host, *.domain or host:port; may be repeated', host);
  const withWorker = (sub: Command) =>
    confining(sub)
      .option('--base-url <url>', 'use this OpenAI-compatible endpoint, with the key in CYBERINE_API_KEY')
      .option('--model <name>', "that endpoint's model, or another than a ready agent's default");
  const publishing = (sub: Command) =>
    sub
      .option('--branch <name>', "push the work to this branch of the run's repo")
      .option('--message <text>', 'push the work, with this message for what the agent left uncommitted')
      .option('--pr', 'push the work, and open a pull request');
  const describing = (sub: Command) =>
    publishing(withWorker(sub))
      .option('--setup <command>', 'run this before the first model call, such as "npm ci"')
      .option('--check <command>', 'complete only when this passes, such as "npm test"')
      .option('--review [agent]', "have the diff reviewed, by the run's own agent or by this one", reviewer)
      .option('--agent <id>', 'the agent')
      .option('--max-rounds <n>', 'the limit on tool rounds', atLeast(0))
      .option('--label <key=value>', 'a label for the run and its subagents; may be repeated', label);
  const typing = (sub: Command) => describing(sub).option('--output-schema <file>', 'a JSON Schema for the result');
  const polling = (sub: Command) =>
    sub.option('--poll <seconds>', 'how often to look at the forge (default: ever more seldom)', Number);
  const starting = (sub: Command) =>
    typing(sub)
      .option('--id <id>', 'the id of the new run')
      .option('--max-cost <usd>', 'the limit on what the whole tree spends', dollars)
      .option('--record <file>', 'write a cassette when the run ends');
  const placing = (sub: Command, defaultFolder: string) =>
    sub
      .addOption(
        new Option('--dir <folder>', `work in this folder (default: ${defaultFolder})`).conflicts(['repo', 'ref']),
      )
      .option('--repo <repo>', 'work in a private checkout of this git repository')
      .option('--ref <ref>', 'the branch, tag or commit of --repo')
      .option('--subdir <folder>', 'start in this folder of --repo')
      .addOption(new Option('--scratch', 'work in an empty folder').conflicts(['dir', 'repo', 'ref', 'from']))
      .option('--from <id>', 'go on from the conversation and workspace of a finished run');
  const tabulating = (sub: Command) => sub.option('--csv', "print a batch's table as CSV");
  const filtering = (sub: Command) =>
    sub
      .option('--label <key=value>', 'only runs with this label; may be repeated', label)
      .option('--agent <id>', 'only runs of this agent')
      .option('--since <when>', 'only runs that started since then, such as 7d or 2026-01-31', time)
      .option('--until <when>', 'only runs that started before then', time);
  const answering = (sub: Command) => sub.option('--by <name>', 'who answers (default: USER@HOST)');
  const serving = (sub: Command) =>
    withWorker(sub)
      .option('--max-runs <n>', 'how many runs this worker holds at a time', atLeast(1))
      .option('--max-cost <usd>', 'the limit on what a tree spends, for agents that set none', dollars)
      .option('--drain-seconds <n>', 'how long calls get to finish after SIGTERM', atLeast(0))
      .option('--health-port <port>', 'serve /healthz and /readyz', atLeast(1))
      .option('--metrics-port <port>', 'serve Prometheus metrics', atLeast(1));

  const runs = lazily(() => import('./commands/run.js'));
  const batches = lazily(() => import('./batch/start.js'));
  const tickets = lazily(() => import('./commands/tend.js'));
  const serve = lazily(() => import('./commands/serve.js'));
  const inspect = lazily(() => import('./commands/inspect.js'));
  const init = lazily(() => import('./commands/init.js'));
  const doctor = lazily(() => import('./doctor/index.js'));
  const mcp = lazily(() => import('./commands/mcp.js'));
  const control = lazily(() => import('./commands/control.js'));
  const checkpoints = lazily(() => import('./commands/checkpoints.js'));
  const recordings = lazily(() => import('./commands/recordings.js'));

  polling(
    placing(starting(command('run <task>', 'give an agent a task, and follow it', runs('run'))), 'this one'),
  ).option('--tend', 'with --pr and --max-cost: go on to tend the request');
  const tend = polling(
    command('tend <url>', "take a repository's labelled issues, an issue or a request to a merge", tickets('tend')),
  )
    .requiredOption('--max-cost <usd>', 'the limit on what each ticket spends in its whole life', dollars)
    .option('--detach', 'return once it has started')
    .option('--issue-label <name>', 'the label that starts a ticket (default: cyberine)')
    .option('--max-open <n>', "how many of a repository's tickets may be open at a time", atLeast(1))
    .optionsGroup('Defaults for every run:')
    .option('--repo <repo>', 'where git finds the repository (default: its web address)')
    .option('--ref <branch>', "the base of an issue's request (default: the repository's main branch)")
    .option('--subdir <folder>', 'start in this folder of the repository');
  describing(tend);
  for (const [flag, cause] of Object.entries(NOT_FOR_TICKETS)) {
    tend.addOption(new Option(`--${flag} [value]`).hideHelp()).on(`option:${flag}`, () => {
      throw new UsageError(`--${flag} does not go with tend: ${cause}.`);
    });
  }
  const batch = command('batch [file]', 'run the tasks in a file of JSON Lines or CSV', batches('batch'))
    .option('--concurrency <n>', 'how many runs are at work together (default: 4, or 1 in a shared folder)', atLeast(1))
    .option('--max-cost <usd>', 'the limit on what all runs spend together', dollars)
    .option('--id <id>', 'the id of the new batch')
    .addOption(
      new Option('--retry <id>', 'take the tasks of this batch that did not complete').conflicts(TASK_DEFAULTS),
    );
  tabulating(batch).optionsGroup('Defaults for every task:').option('--task <text>', 'the task');
  placing(typing(batch), 'an empty one');
  publishing(confining(command('publish <id>', 'push the work of a run that has ended', runs('publish'))));
  tabulating(
    withWorker(command('resume <id>', 'go on with a run, batch or ticket whose process died', runs('resume'))),
  );
  starting(
    command('fork <id> [instruction]', 'start a run from an earlier turn of another', runs('fork')),
  ).requiredOption('--turn <n>', 'the first turn to take again', atLeast(1));

  filtering(command('list', 'list open and recent tickets and runs', inspect('list')))
    .option('--status <status>', 'only runs with this status, such as running or budget_exceeded')
    .option('--limit <n>', 'how many (default: 20)', atLeast(1));
  filtering(command('costs', 'sum what runs have spent, and what was merged', inspect('costs')))
    .option('--by <key>', "agent, model, day, label, or a label's key (default: agent)")
    .option('--csv', 'print CSV');
  tabulating(
    command('show <id>', "print a run's tree, a batch's table, or the story of a ticket or URL", inspect('show')),
  ).option('--transcript', 'print the conversation too');
  command('watch <id>', 'follow a run from its start, a batch or a ticket', inspect('watch'));

  command('cancel <id>', 'stop a run, a batch or a ticket, and all subagents', control('cancel'));
  command(
    'steer <id> <text>',
    "put a message before an agent's next turn, or into a ticket's next run",
    control('steer'),
  );
  answering(command('approve <id> [request]', 'let a waiting call run', control('approve')));
  answering(command('deny <id> [request]', 'refuse a waiting call', control('deny'))).option(
    '--reason <text>',
    'what to tell the model',
  );

  command('diff <id>', "print a run's work as a patch", checkpoints('diff'));
  command('prune', 'delete the checkpoints of old runs', checkpoints('prune')).requiredOption(
    '--older-than <days>',
    'the age of the newest checkpoint',
    atLeast(0),
  );
  command('export <id>', "save a run's whole tree", recordings('exportRun'))
    .option('--cassette <file>', 'as a cassette')
    .option('--history <file>', 'as Temporal histories');
  command('replay <file>', "check a cassette or a history against today's code", recordings('replay'));

  serving(command('worker', 'serve agents until SIGTERM', serve('worker')));
  serving(command('dev', 'run the embedded server, its UI and a worker', serve('dev')));
  command('init', 'write a config file to start from', init('init'));
  withWorker(command('doctor', 'try all that a run needs, with a tiny exchange for each model', doctor('doctor')))
    .option('--repo <repo>', "also try this repository's rights, setup and check")
    .option('--agent <id>', 'try only this agent');
  command('mcp', "print each MCP server's state and tools", mcp('mcp'));
  return program;
}
