import { execFile } from 'node:child_process';
import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { cached } from './cache';

/** What the releases wrote, and the runs that they began, must work with today's code. The oldest is first. */
export const RELEASES = [
  '3c65ac167a001bf17284838ca5747fe25a0db1d8',
  '4854d15a9d839dd4bdd5d3626b873018a41f7789',
  'b09a857f81e4cb37e5dd123d50ca947eff5654c7',
  'e43ddef9f98c13ae342baf69062d9161ed349a99',
];

const run = promisify(execFile);

/** The `dist` folder of a release, built once from this repository's history, with the dependencies that it locked. */
export async function buildRelease(release = RELEASES.at(-1)) {
  const root = await cached(`release-${release}`, async (cwd) => {
    mkdirSync(cwd);
    const archive = join(cwd, 'source.tar');
    await run('git', ['archive', '--output', archive, release], { cwd: join(__dirname, '../..') }).catch((cause) => {
      throw new Error(`This clone lacks the release, ${release}. Run "git fetch --unshallow".`, { cause });
    });
    await run('tar', ['-xf', archive], { cwd });
    rmSync(archive);
    // Its "prepare" script builds it.
    await run('npm', ['ci', '--include=dev', '--no-audit', '--no-fund'], { cwd });
  });
  return join(root, 'dist');
}

/** The command line of each release, by its commit. */
export async function buildMains() {
  const mains = {};
  for (const release of RELEASES) mains[release] = join(await buildRelease(release), 'cli/main.js');
  return mains;
}
