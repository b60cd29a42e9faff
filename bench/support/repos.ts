import { execFileSync } from 'node:child_process';
import { mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

/** For a git that reads none of the user's settings. */
export const GIT_ENV = {
  PATH: process.env.PATH,
  GIT_CONFIG_NOSYSTEM: '1',
  GIT_AUTHOR_NAME: 'Bench',
  GIT_AUTHOR_EMAIL: 'bench@example.com',
  GIT_COMMITTER_NAME: 'Bench',
  GIT_COMMITTER_EMAIL: 'bench@example.com',
};

export function git(cwd: string, ...args: string[]): string {
  const settings = ['-c', 'gc.auto=0', '-c', 'maintenance.auto=false'];
  return execFileSync('git', [...settings, ...args], { cwd, env: GIT_ENV, stdio: 'pipe', maxBuffer: 1e8 }).toString();
}

export const pathOf = (index: number) => `package-${index % 20}/module-${index % 1000}/file-${index}.ts`;

/** Makes a repository with one commit of one-line files. */
export function makeRepo(repo: string, files: number): void {
  for (let index = 0; index < files; index++) {
    const file = join(repo, pathOf(index));
    mkdirSync(dirname(file), { recursive: true });
    writeFileSync(file, `export const value = ${index};\n`);
  }
  git(repo, 'init');
  git(repo, 'add', '--all');
  git(repo, 'commit', '-m', 'Start');
}
