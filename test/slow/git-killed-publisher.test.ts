import { chmodSync, existsSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { AgentClient } from '../../client';
import { git, sourceRepo, write } from '../checkpoints/fixtures';
import { fleet } from '../fleet/fleet';
import { checkoutsIn } from '../fleet/pods';
import { folder } from '../support/files';
import { AGENT, bash, temporal } from '../support/rig';
import { until } from '../support/wait';

test('a pod that is killed while it publishes leaves no files behind once it is back', async () => {
  const repo = sourceRepo();
  const hook = join(repo, '.git/hooks/pre-receive');
  write('/', { [hook]: '#!/bin/sh\nrm "$0"; exec sleep 600\n' });
  chmodSync(hook, 0o755);
  const { spawn, taskQueue } = await fleet([bash('echo two > a.txt'), 'Done.'], { podTimeoutSeconds: 3 });
  const place = { home: folder(), env: { TMPDIR: folder() } };
  const scratch = () =>
    [place.home, place.env.TMPDIR].flatMap((dir) =>
      readdirSync(dir, { recursive: true }).filter((name) => /cyberine-git-[^/]*$/.test(name)),
    );

  const pod = await spawn(place);
  const input = { task: 'Edit.', workspace: { repo }, publish: { branch: 'cyberine/fix' } };
  const run = await new AgentClient(temporal, { taskQueue }).start(AGENT, input);
  await until(() => !existsSync(hook));
  await pod.end('SIGKILL');
  expect(scratch()).toHaveLength(1);

  await spawn(place);
  expect((await run.result()).published.commit).toBe(git(repo, 'rev-parse', 'cyberine/fix'));
  await until(() => checkoutsIn(place.home).length === 0);
  expect(scratch()).toEqual([]);
});
