import { existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { folder } from '../support/files';
import { spawnCli } from '../support/processes';
import { until } from '../support/wait';

/** Starts `cyberine worker`. `config` is an object, or the text of a module. `ready` resolves when it polls. */
export function spawnPod({ config, taskQueue, home = folder(), env = {}, args = [], files = {}, main, startMs }) {
  const [name, text] = typeof config === 'string' ? ['js', config] : ['json', JSON.stringify(config)];
  const cwd = folder({ [`cyberine.config.${name}`]: text, ...files });
  const pod = spawnCli(['worker', '--task-queue', taskQueue, ...args], {
    cwd,
    main,
    env: { CYBERINE_HOME: home, ...env },
  });
  const ready = until(() => {
    if (pod.child.exitCode !== null) throw new Error(`The worker did not start: ${pod.stderr}`);
    return pod.stderr.includes('The worker is ready');
  }, startMs);
  const end = (signal) => {
    pod.kill(signal);
    return pod.exited;
  };
  return Object.assign(pod, { home, cwd, ready, end });
}

/** The folders that the pods of this home keep for runs. */
export function checkoutsIn(home) {
  const entries = (dir) => (existsSync(dir) ? readdirSync(dir).map((name) => join(dir, name)) : []);
  return entries(join(home, 'pods'))
    .filter((path) => !/\.(sock|lock)$/.test(path))
    .flatMap(entries);
}

/** The environment of a pod that takes only `workflows` or only `activities`. */
export const only = (role) => ({ ONLY: role, NODE_OPTIONS: `--require "${join(__dirname, 'one-role.fixture.js')}"` });
