import { execFileSync, fork } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import type { createSandbox } from '../../activities/sandbox';
import type { Tool } from '../../activities/tools/tool';
import { buildRelease } from '../../test/support/release';
import { workerFiles } from '../../workers/worker-files';
import { median, rotated, timed } from '../support/measure';
import { figure, type Finding, spread } from '../support/report';
import type { Stage } from '../support/stage';

/** The last release whose commands had the worker's own network. */
const BASELINE = '4854d15a9d839dd4bdd5d3626b873018a41f7789';
const TODAY = join(__dirname, '../../dist');
const load = createRequire(__filename);

type Runner = (command: string) => Promise<void>;

/** Gives a function that opens a new tree, whose own function runs a command through `run_bash`. */
async function treesOf(stage: Stage, dist: string, network: boolean | string[], dir?: string) {
  const sandboxes = load(join(dist, 'activities/sandbox')) as { createSandbox: typeof createSandbox };
  const { builtinTools } = load(join(dist, 'activities/tools/builtin')) as { builtinTools: Tool[] };
  const tool = builtinTools.find(({ name }) => name === 'run_bash') as Tool;
  const workspace = dir ?? stage.workspace;
  const guard = { home: join(stage.root, 'guard'), workerFiles: (root: string) => workerFiles(root, [], []) };
  const options = { hidden: [], workspaceRoots: [workspace], secrets: [], guard, warn: console.error };
  const sandbox = await sandboxes.createSandbox({ ...options, mode: 'required', network });
  return () => {
    const privateDir = mkdtempSync(join(stage.root, 'tree-'));
    const confinement = sandbox.confine({ workspace, privateDir, isUsers: dir !== undefined });
    if (Array.isArray(network)) stage.cleanups.push(async () => confinement.network?.close());
    const context = { workspace, confinement, signal: new AbortController().signal, idempotencyKey: '', position: '' };
    return async (command: string) => {
      const output = await tool.execute({ command }, context);
      if (typeof output !== 'string' && output.isError) throw new Error(output.content);
    };
  };
}

/** The milliseconds of each of two actions, which take turns after one round of warming up. */
async function inTurn(count: number, ...actions: (() => Promise<void>)[]): Promise<[number[], number[]]> {
  const samples: [number[], number[]] = [[], []];
  for (let round = 0; round <= count; round++) {
    for (const [index, action] of rotated([...actions.entries()], round)) {
      const time = await timed(action);
      if (round > 0) samples[index]?.push(time);
    }
  }
  return samples;
}

export async function sandbox(stage: Stage): Promise<Finding[]> {
  const [key, certificate] = [join(stage.root, 'key.pem'), join(stage.workspace, 'certificate.pem')];
  const request = 'req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost -days 1'.split(' ');
  execFileSync('openssl', [...request, '-keyout', key, '-out', certificate], { stdio: 'pipe' });
  const server = fork(join(__dirname, '../support/download-server.js'), [key, certificate], { execArgv: [] });
  stage.cleanups.push(() => Promise.resolve(void server.kill()));
  const [ports] = (await once(server, 'message')) as [Record<string, number>];

  const hosts = Object.values(ports).map((port) => `localhost:${port}`);
  const baseline = await buildRelease(BASELINE);
  const [today, released] = [await treesOf(stage, TODAY, hosts), await treesOf(stage, baseline, true)];
  const [proxied, direct] = [today(), released()];
  const dir = join(stage.root, 'users-folder');
  execFileSync('git', ['clone', '--quiet', join(__dirname, '../..'), dir]);
  const [guarded, unguarded] = [
    (await treesOf(stage, TODAY, [], dir))(),
    (await treesOf(stage, baseline, true, dir))(),
  ];
  const [count, few] = stage.quick ? [3, 1] : [101, 9];
  async function later(measure: string, samples: number, runners: Runner[], limit?: number): Promise<Finding> {
    const [ours, before] = await inTurn(samples, ...runners.map((run) => () => run(':')));
    const added = median(ours) - median(before);
    const ratio = `${figure(added)} ms more than ${figure(median(before))} ms at 4854d15`;
    const target = limit ? { target: `≤ ${limit} ms more`, met: added <= limit } : { target: '' };
    return { measure, ours: spread(ours, ' ms'), ratio, ...target };
  }
  const inNewTrees = [today, released].map((newTree) => (command: string) => newTree()(command));
  const findings = [
    await later('An empty command in the sandbox', count, [proxied, direct], 15),
    await later('The same in a dir, with the search after it', count, [guarded, unguarded], 15),
    // A run makes its network during its first model call.
    await later("The same, with the making of a tree's network", few, inNewTrees),
  ];
  for (const [scheme, port] of Object.entries(ports)) {
    const download = `curl -fsS --noproxy '' --cacert certificate.pem -o /tmp/file ${scheme}://localhost:${port}; rm /tmp/file`;
    const [ours, before] = await inTurn(
      few,
      () => proxied(`set -e; ${download}`),
      () => direct(`set -e; unset {http,https}_proxy HTTPS_PROXY; ${download}`),
    );
    const ratio = median(ours) / median(before);
    findings.push({
      measure: `A download of 200 MB from loopback to a file, by ${scheme}`,
      ours: spread(ours, ' ms'),
      ratio: `${figure(ratio)} × the ${figure(median(before))} ms without the proxy`,
      target: '≤ 1.5 ×',
      met: ratio <= 1.5,
    });
  }
  return findings;
}
