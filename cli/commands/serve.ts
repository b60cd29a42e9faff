import { Runtime } from '@temporalio/worker';
import { logJson } from '../../workers/runtime';
import type { WorkerOptions } from '../../workers/start-worker';
import { configuredTarget, findServer } from '../../workers/temporal';
import type { Flags } from '../flags';
import { loadSettings, noAgent, redirectionNotice, type Settings } from '../settings';
import { asUsage, EXIT, print, warn } from '../terminal';
import { startWorkerWith } from '../worker';

export async function worker(flags: Flags): Promise<void> {
  const settings = await loadSettings(flags);
  if (settings.agents.length === 0) throw noAgent();
  const notice = redirectionNotice(settings);
  if (notice) logJson('WARN', notice);
  const temporal = await asUsage(configuredTarget);
  const running = await serve(flags, settings, { temporal, deployment: deploymentOf(settings) });
  const agents = settings.agents.map(({ id }) => id);
  const ready = { address: running.address, taskQueue: flags.taskQueue, agents };
  Runtime.instance().logger.info('The worker is ready', ready);
  await running.done;
}

/** Temporal's worker controller for Kubernetes sets these variables. */
function deploymentOf({ config }: Settings) {
  const [name, buildId] = [process.env.TEMPORAL_DEPLOYMENT_NAME?.trim(), process.env.TEMPORAL_WORKER_BUILD_ID?.trim()];
  return name && buildId ? { ...config?.deployment, name, buildId } : config?.deployment;
}

export async function dev(flags: Flags): Promise<void> {
  const settings = await loadSettings(flags);
  const { target, uiUrl = '' } = await asUsage(() => findServer(undefined));
  const options = { temporal: target, logLevel: 'WARN', onWarning: warn, deployment: undefined } as const;
  const running = await serve(flags, settings, options);
  const agents = settings.agents.map(({ id }) => id).join(', ') || `none. ${noAgent().message}`;
  print(
    `Temporal:    ${target.address}\nUI:          ${uiUrl}\nTask queue:  ${flags.taskQueue}\nAgents:      ${agents}`,
  );
  print(`Set TEMPORAL_ADDRESS=${target.address} to send runs to this worker. Ctrl-C stops it.`);
  await running.done;
}

/** The first signal drains the worker, and a second one ends it at once. */
async function serve(flags: Flags, settings: Settings, more: Partial<WorkerOptions>) {
  const { config } = settings;
  const agents = settings.agents.map(({ budget, ...agent }) => ({
    ...agent,
    budget: { ...budget, maxCostUsd: budget?.maxCostUsd ?? flags.maxCost },
  }));
  const { taskQueue, healthPort, metricsPort, maxRuns = config?.maxRuns, drainSeconds = config?.drainSeconds } = flags;
  const options = { agents, taskQueue, healthPort, metricsPort, maxRuns, drainSeconds, ...more };
  const running = await startWorkerWith(settings, options, (message, error) => logJson('ERROR', message, { error }));
  let signals = 0;
  for (const signal of ['SIGTERM', 'SIGINT']) {
    process.on(signal, () => {
      if (++signals > 1) process.exit(EXIT.interrupted);
      Runtime.instance().logger.warn('Draining: calls in flight may finish. Signal again to stop at once.');
      running.stop().catch(() => undefined);
    });
  }
  return running;
}
