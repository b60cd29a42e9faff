import { Runtime } from '@temporalio/worker';
import { logJson } from '../../workers/runtime';
import { startWorker } from '../../workers/start-worker';
import { configuredTarget, findServer } from '../../workers/temporal';
import { asUsage, EXIT } from '../exit';
import type { Flags } from '../flags';
import { print, printError } from '../render/terminal';
import { loadSettings, noAgent, redirectionNotice, type Settings } from '../settings';
import { outliveStrayErrors } from '../stray-errors';

export async function worker(flags: Flags): Promise<number> {
  const settings = await loadSettings(flags);
  if (settings.agents.length === 0) throw noAgent();
  const notice = redirectionNotice(settings);
  if (notice) logJson('WARN', notice);
  const running = await serve(flags, settings, {
    temporal: await asUsage(configuredTarget),
    deployment: deploymentOf(settings),
  });
  const agents = settings.agents.map(({ id }) => id);
  Runtime.instance().logger.info('The worker is ready', {
    address: running.address,
    taskQueue: flags.taskQueue,
    agents,
  });
  await running.done;
  return EXIT.ok;
}

/** Temporal's worker controller for Kubernetes sets these variables. */
function deploymentOf({ config }: Settings) {
  const [name, buildId] = [process.env.TEMPORAL_DEPLOYMENT_NAME?.trim(), process.env.TEMPORAL_WORKER_BUILD_ID?.trim()];
  return name && buildId ? { ...config?.deployment, name, buildId } : config?.deployment;
}

export async function dev(flags: Flags): Promise<number> {
  const settings = await loadSettings(flags);
  const { target, uiUrl = '' } = await asUsage(() => findServer(undefined));
  const onWarning = (message: string) => printError(`warning: ${message}`);
  const running = await serve(flags, settings, {
    temporal: target,
    logLevel: 'WARN',
    onWarning,
    deployment: undefined,
  });
  const agents = settings.agents.map(({ id }) => id).join(', ') || `none. ${noAgent().message}`;
  print(
    `Temporal:    ${target.address}\nUI:          ${uiUrl}\nTask queue:  ${flags.taskQueue}\nAgents:      ${agents}`,
  );
  print(`Set TEMPORAL_ADDRESS=${target.address} to send runs to this worker. Ctrl-C stops it.`);
  await running.done;
  return EXIT.ok;
}

/** The first signal drains the worker, and a second one ends it at once. */
async function serve(flags: Flags, settings: Settings, more: Partial<Parameters<typeof startWorker>[0]>) {
  const { config, hidden, confinement } = settings;
  const agents = settings.agents.map(({ budget, ...agent }) => ({
    ...agent,
    budget: { ...budget, maxCostUsd: budget?.maxCostUsd ?? flags.maxCost },
  }));
  const { taskQueue, healthPort, metricsPort, maxRuns = config?.maxRuns, drainSeconds = config?.drainSeconds } = flags;
  const options = {
    ...config,
    agents,
    ...hidden,
    ...confinement,
    taskQueue,
    healthPort,
    metricsPort,
    maxRuns,
    drainSeconds,
  };
  outliveStrayErrors((message, error) => logJson('ERROR', message, { error }));
  const running = await asUsage(() => startWorker({ ...options, ...more }));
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
