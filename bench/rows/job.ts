import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { cpuOf, cpuOfChildren, familyOf, median } from '../support/measure';
import { completed, startOurs } from '../support/ours';
import { bytes, figure, type Finding, MB, spread } from '../support/report';
import { git, GIT_ENV } from '../support/repos';
import { ANSWER, call } from '../support/script';
import type { Stage } from '../support/stage';

const EDITS = [1, 2, 3, 4, 5];
const LOG_EDITS = 40;
/** Random bytes, which git cannot compress. After all edits the log has 12.5 MB. */
const GROW_LOG = `head -c ${(12.5 * MB) / LOG_EDITS} /dev/urandom >> server.log`;
/** The worker removes a checkout after its run has ended, which is a part of the job's cost. */
const CLEAN_UP_MS = 500;

const bash = (command: string) => call('run_bash', { command });

/** What a job costs on this repository at 4854d15, beside the same work in plain git. Source and remote are paths. */
export async function job(stage: Stage): Promise<Finding[]> {
  const repo = join(stage.workspace, 'source.git');
  git(stage.workspace, 'init', '--bare', '--initial-branch=main', repo);
  git(join(__dirname, '../..'), 'push', repo, '4854d15:refs/heads/main');
  const ours = await startOurs(stage, { agent: { maxToolRounds: 100 } });
  const overWorker = (measure: (pid: number) => number) =>
    familyOf(ours.worker.pid).reduce((sum, pid) => sum + measure(pid), 0);
  let branches = 0;

  async function runOurs(steps: unknown[], atLastTurn?: () => void): Promise<void> {
    stage.script = ({ turn }) => steps[turn - 1] ?? (atLastTurn?.(), ANSWER);
    const publish = { branch: `cyberine/job-${branches++}` };
    const run = await ours.runs.start(ours.agentId, { task: 'Edit.', workspace: { repo }, publish });
    const { published } = await completed(run);
    assert.equal(published?.commit, git(repo, 'rev-parse', publish.branch).trim());
    await sleep(CLEAN_UP_MS);
  }

  const plainRemote = join(stage.root, 'plain.git');
  git(stage.root, 'clone', '--bare', repo, plainRemote);
  const cloned = () => `git clone -q file://${repo} .`;
  const saved = (edit: string) =>
    `${edit}; git add -A; git commit -qm Edit; git push -q ${plainRemote} HEAD:refs/steps/${branches}`;
  /** As a job does, it makes one commit of the work, keeps that on the remote, reads what it changes, and pushes it. */
  const pushed = () =>
    `work=$(git commit-tree -m Edit -p origin/main HEAD:); git push -q ${plainRemote} $work:refs/work/${branches}
    git log -p origin/main..$work >/dev/null; git push -q origin $work:refs/heads/plain-${branches++}`;
  const runPlain = (commands: string[], cwd = mkdtempSync(join(stage.root, 'plain-'))) =>
    execFileSync('sh', ['-ec', commands.join('\n')], { cwd, env: GIT_ENV });

  async function cpu(): Promise<Finding> {
    const [ofOurs, ofPlain]: [number[], number[]] = [[], []];
    const warmUps = stage.quick ? 1 : 5;
    for (let sample = -warmUps; sample < (stage.quick ? 1 : 9); sample++) {
      const files = EDITS.map((edit) => ({ path: `docs/note-${edit}.md`, content: `${sample} ${edit}` }));
      const ofWorker = () => overWorker((pid) => cpuOf(pid) + cpuOfChildren(pid));
      const steps = files.map((file) => call('write_file', file));
      const commands = [cloned(), ...files.map(({ path, content }) => saved(`echo ${content} > ${path}`)), pushed()];
      ofOurs.push(await growthOf(ofWorker, () => runOurs(steps)));
      ofPlain.push(
        await growthOf(
          () => cpuOfChildren(process.pid),
          () => runPlain(commands),
        ),
      );
    }
    for (const samples of [ofOurs, ofPlain]) samples.splice(0, warmUps);
    const ratio = median(ofOurs) / median(ofPlain);
    return {
      measure: 'CPU time of a job of five edits and a branch',
      ours: spread(ofOurs, ' ms'),
      floor: spread(ofPlain, ' ms'),
      ratio: `${figure(ratio)} × plain git`,
      target: '≤ 2 ×',
      met: ratio <= 2,
    };
  }

  async function publishing(): Promise<Finding> {
    const edits = [`head -c ${30 * MB} /dev/urandom > large.bin`, 'rm large.bin', 'echo line >> README.md'];
    let before = 0;
    await runOurs(edits.map(bash), () => (before = overWorker(writtenBy)));
    const written = overWorker(writtenBy) - before;
    const folder = mkdtempSync(join(stage.root, 'plain-'));
    runPlain([cloned(), ...edits.map(saved)], folder);
    return {
      measure: 'Bytes written to publish one line, after a file of 30 MB was made and deleted',
      ours: bytes(written),
      floor: bytes(
        await growthOf(
          () => writtenBy(process.pid),
          () => runPlain([pushed()], folder),
        ),
      ),
      target: '< 5 MB',
      met: written < 5 * MB,
    };
  }

  async function remoteGrowth(): Promise<Finding> {
    const edits = Array.from({ length: stage.quick ? 4 : LOG_EDITS }, (_, edit) => `echo ${edit} > edit; ${GROW_LOG}`);
    const grown = await growthOf(
      () => sizeOf(ours.remote),
      () => runOurs(edits.map(bash)),
    );
    return {
      measure: 'Growth of the remote over 40 edits, while a log grows to 12.5 MB',
      ours: bytes(grown),
      floor: bytes(
        await growthOf(
          () => sizeOf(plainRemote),
          () => runPlain([cloned(), ...edits.map(saved)]),
        ),
      ),
      ratio: `${figure(grown / (12.5 * MB))} × the log`,
      target: 'In step with the log: ≤ 3 ×',
      met: grown <= 3 * 12.5 * MB,
    };
  }

  return [await cpu(), await publishing(), await remoteGrowth()];
}

async function growthOf(measure: () => number, action: () => unknown): Promise<number> {
  const before = measure();
  await action();
  return measure() - before;
}

/** What a process and the programs that it has waited for have written, to files, pipes and sockets alike. */
const writtenBy = (pid?: number) => Number(/wchar: (\d+)/.exec(readFileSync(`/proc/${pid}/io`, 'utf8'))?.[1]);

function sizeOf(folder: string): number {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  return names.reduce((sum, name) => sum + statSync(join(folder, name)).size, 0);
}
