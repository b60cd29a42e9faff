import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { median } from '../support/measure';
import { completed, startOurs } from '../support/ours';
import { figure, type Finding, spread } from '../support/report';
import { ANSWER } from '../support/script';
import type { Stage } from '../support/stage';

/** From the start of a run on this repository until its first model call, with `npm ci` as the setup. */
export async function setup(stage: Stage): Promise<Finding[]> {
  const repo = join(stage.workspace, 'repo');
  execFileSync('git', ['clone', '--quiet', '--no-hardlinks', join(__dirname, '../..'), repo]);
  let askedAt = 0;
  stage.script = () => {
    askedAt = performance.now();
    return ANSWER;
  };
  // The sandbox would withhold the user's npm cache and a mirror's credentials.
  const ours = await startOurs(stage, { config: { workspaceRoots: [repo], sandbox: 'off' } });
  async function secondsToFirstCall(): Promise<number> {
    const startedAt = performance.now();
    await completed(await ours.runs.start(ours.agentId, { task: 'root', workspace: { repo }, setup: 'npm ci' }));
    return (askedAt - startedAt) / 1000;
  }

  const cold = await secondsToFirstCall();
  const warm: number[] = [];
  while (warm.length < (stage.quick ? 1 : 3)) warm.push(await secondsToFirstCall());
  const ratio = median(warm) / cold;
  return [
    {
      measure: 'Until the first model call, with `npm ci` from the cache',
      ours: spread(warm, ' s'),
      ratio: `${figure(ratio)} × the cold ${figure(cold)} s`,
      target: '≤ 0.2 × cold',
      met: ratio <= 0.2,
    },
  ];
}
