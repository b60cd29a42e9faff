import { existsSync } from 'node:fs';
import { mkdir, readFile, rm, writeFile } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { checkRepo } from '../activities/workspaces/git/addresses';
import { remove } from '../activities/workspaces/remove';
import { AgentClient } from '../client/agent-client';
import type { Origin } from '../client/history/origin';
import { digest } from '../client/support/digests';
import { cyberineHome } from '../workers/config/environment';
import { podOf } from '../workers/pod-identity';
import type { RunningWorker } from '../workers/start-worker';
import { ownQueue } from '../workflows/contract/names';
import type { RunInput } from '../workflows/contract/run';
import { asUsage, EXIT, UsageError } from './exit';
import type { Flags } from './flags';
import { isNews, printError } from './render/terminal';
import type { CommandContext, Launch } from './settings';
import { outliveStrayErrors } from './stray-errors';

/** How a run's own worker was started. With it, `resume` needs no flags and works from any folder. */
export interface OwnLaunch extends Launch {
  taskQueue: string;
  /** The workspace roots, unless the config names them. */
  roots: string[];
}

const fileOf = (id: string) => join(cyberineHome(), 'launches', `r${digest(id)}.json`);

async function saveLaunch(id: string, launch: OwnLaunch): Promise<void> {
  await mkdir(dirname(fileOf(id)), { recursive: true });
  await writeFile(fileOf(id), JSON.stringify(launch), { mode: 0o600 });
}

export async function findLaunch(id: string): Promise<OwnLaunch | undefined> {
  const text = await readFile(fileOf(id), 'utf8').catch(() => '');
  return text ? (JSON.parse(text) as OwnLaunch) : undefined;
}

/** For a run that has ended. If its process had died, its checkout is still there. */
export async function forgetLaunch(id: string): Promise<void> {
  const launch = await findLaunch(id);
  if (launch) await remove(podOf(cyberineHome(), launch.taskQueue).dir);
  await rm(fileOf(id), { force: true });
}

/** A worker in this process, for one run or batch on the embedded server. */
export async function startOwnWorker(context: CommandContext, { taskQueue, roots }: OwnLaunch): Promise<RunningWorker> {
  const { startWorker } = await import('../workers/start-worker.js');
  outliveStrayErrors((message, error) => printError(`warning: ${message}\n${error}`));
  return asUsage(() =>
    startWorker({
      ...context.config,
      agents: context.agents,
      workspaceRoots: context.config?.workspaceRoots ?? roots,
      ...context.hidden,
      ...context.confinement,
      temporal: context.server.target,
      taskQueue,
      deployment: undefined,
      drainSeconds: 0,
      logLevel: 'ERROR',
      onWarning: (message) => isNews(message) && printError(`warning: ${message}`),
    }),
  );
}

/** Begins a run or a batch on a queue of its own, and serves that queue until it is finished. */
export async function withOwnWorker<Started extends { id: string }>(
  flags: Flags,
  context: CommandContext,
  { name, roots }: { name: string; roots: string[] },
  begin: (runs: AgentClient) => Promise<Started>,
  finish: (flags: Flags, context: CommandContext, started: Started) => Promise<number>,
): Promise<number> {
  const { config, baseUrl, model, sandbox, allowHost } = flags;
  const taskQueue = ownQueue(flags.taskQueue, name);
  const launch = { cwd: process.cwd(), config, baseUrl, model, sandbox, allowHost, taskQueue, roots };
  const worker = await startOwnWorker(context, launch);
  try {
    const started = await asUsage(() => begin(new AgentClient(context.client, { taskQueue })));
    await saveLaunch(started.id, launch);
    return await Promise.race([finish(flags, context, started), worker.done.then(() => EXIT.notCompleted)]);
  } finally {
    await worker.stop();
  }
}

export function checkAgent({ agents }: CommandContext, id: string): void {
  if (agents.some((known) => known.id === id)) return;
  throw new UsageError(`Unknown agent "${id}". Choose from: ${agents.map((known) => known.id).join(', ')}.`);
}

/** A person who names a folder on their own command line has allowed it. */
export function rootsOf(input: RunInput, origin?: Origin): string[] {
  const workspace = input.workspace ?? origin?.terms.workspace ?? {};
  const { dir, repo } = workspace as { dir?: string; repo?: string };
  const path = dir ?? (repo && checkRepo(repo).local);
  if (path && existsSync(path)) return [path];
  // A checkpoint outlives its source.
  if (!path || (repo && !input.workspace)) return [];
  throw new Error(`There is no folder ${path}.`);
}
