import { git, shell, sourceRepo } from '../checkpoints/fixtures';
import { bash, rig } from '../support/rig';

export const branch = 'cyberine/out';

/** A source whose branches a writer moves, and runs whose model runs one command and then says that it is done. */
export async function touched(files = { 'a.txt': 'one\n' }, options) {
  const repo = sourceRepo(files);
  const steps = new Map();
  const script = ({ body }) => {
    const said = JSON.stringify(body.messages);
    const [task] = [...steps.keys()].sort((a, b) => said.lastIndexOf(b) - said.lastIndexOf(a));
    const step = steps.get(task).shift() ?? 'Done.';
    return typeof step === 'function' ? step() : step;
  };
  const rigged = await rig(script, options);
  git(repo, 'config', 'user.name', 'writer');
  git(repo, 'config', 'user.email', 'writer@example.com');
  /** The writer's script, on a branch that is not left checked out. */
  const on = (name, commands) => void shell(repo, `git checkout -q ${name}; ${commands}; git checkout -q trunk`);
  const commit = (name, commands) => on(name, `${commands}; git add -A; git commit -qm Theirs`);

  /** Gives a task. `meanwhile` happens after the model's command. */
  const taskFor = (command, meanwhile = () => undefined) => {
    const task = `Task ${String.fromCharCode(65 + steps.size)}`;
    steps.set(task, [bash(command), async () => (await meanwhile(), 'Done.')]);
    return task;
  };
  const run = (command, input, meanwhile?) =>
    rigged.run(taskFor(command, meanwhile), { workspace: undefined, ...input });
  return {
    ...rigged,
    repo,
    taskFor,
    on,
    commit,
    first: (command, more?, meanwhile?) =>
      run(command, { workspace: { repo }, publish: { branch }, ...more }, meanwhile),
    next: ({ id }, command, meanwhile?) => run(command, { from: { id } }, meanwhile),
    ofTicket: (command, ticket = {}, more = {}) =>
      run(command, { workspace: { repo, ref: 'trunk' }, publish: { branch }, ticket, ...more }),
    /** The subjects of the commits that the branch has and the base has not, the oldest first. */
    log: () => git(repo, 'log', '--reverse', '--topo-order', '--format=%s', `trunk..${branch}`).split('\n'),
    file: (name) => git(repo, 'show', `${branch}:${name}`),
    diff: () => git(repo, 'diff', '--name-only', `trunk...${branch}`).split('\n'),
    /** All that the model was sent in its latest request. */
    told: () => JSON.stringify(rigged.model.requests.at(-1).body.messages),
  };
}

export const changed = ({ inspection }) => inspection.changes.map(({ path }) => path);
