import { once } from 'node:events';
import { createServer, type Server } from 'node:http';
import { Client } from '@temporalio/client';
import { NativeConnection, Runtime } from '@temporalio/worker';
import { parse } from '../activities/support/schemas';
import { addSecret, addSetting, scrubLog } from '../activities/support/secrets';
import { DEFAULT_TASK_QUEUE } from '../workflows/contract/names';
import { configSchema, type CyberineConfig } from './config/config';
import { cyberineHome } from './config/environment';
import { embeddedUiAt } from './embedded/lease';
import { openSpanOutlet, startMonitor } from './monitoring';
import { preparePod } from './pod';
import { claimPod } from './pod-identity';
import { pollActivityQueues, Pollers, workflowTaskOptions } from './polling';
import { installRuntime, type RuntimeSettings } from './runtime';
import { localActivities, SearchAttributes } from './search-attributes';
import { configuredTarget, findServer, type TemporalTarget, unreachable } from './temporal';
import { buildIdOf, workflowOptions } from './workflow-bundle';

export interface WorkerOptions extends CyberineConfig, RuntimeSettings {
  /** Default: `cyberine`. */
  taskQueue?: string;
  /** Default: what Temporal's own settings name, or else the embedded server. */
  temporal?: TemporalTarget;
  /** Default: `CYBERINE_HOME`. */
  home?: string;
  /** Serves `/healthz` and `/readyz`. */
  healthPort?: number;
  /** More files that the model may neither read nor write, such as the program's own config. */
  hiddenFiles?: readonly string[];
  /** More variables that the model's commands do not get, such as those from a `.env` file. */
  hiddenVariables?: readonly string[];
  /** Default: the log. */
  onWarning?: (message: string) => void;
  /** @internal Sends no traces, whatever the variables say. */
  untraced?: true;
}

export interface RunningWorker {
  /** Of the Temporal server. */
  address: string;
  /** Drains: takes no new run, lets calls in flight finish, and leaves the rest to other workers. */
  stop(): Promise<void>;
  /** Settles when the worker has stopped, and rejects if a fault stopped it. */
  done: Promise<void>;
}

type Cleanup = () => unknown;

/** Resolves when the worker is polling. It installs no signal handler: call `stop` from your own. */
export async function startWorker(options: WorkerOptions): Promise<RunningWorker> {
  const cleanups: Cleanup[] = [];
  try {
    return await start(options, cleanups);
  } catch (error) {
    await runBackwards(cleanups);
    throw error;
  }
}

/** Clean-ups run last to first, which is the order of a drain: the activity queues, the pod, and workflow tasks last. */
async function start(options: WorkerOptions, cleanups: Cleanup[]): Promise<RunningWorker> {
  const { taskQueue = DEFAULT_TASK_QUEUE, home = cyberineHome(), temporal, healthPort, ...rest } = options;
  const { hiddenFiles = [], hiddenVariables = [], metricsPort, logLevel, onWarning, untraced, ...config } = rest;
  parse(configSchema, config, "The worker's options are not valid");
  installRuntime({ logLevel, metricsPort });
  const { logger } = Runtime.instance();
  const warn = (message: string) => void (onWarning ?? logger.warn.bind(logger))(scrubLog(message));
  const outlet = untraced ? undefined : openSpanOutlet(hiddenVariables, warn);
  cleanups.push(() => outlet?.close());
  // With these, the programs that a model runs would report to the worker's collector, under the worker's name.
  const ofTraces = outlet ? Object.keys(process.env).filter((name) => name.startsWith('OTEL_')) : [];
  const hidden = { hiddenFiles, hiddenVariables: [...hiddenVariables, ...ofTraces] };
  const openPod = await preparePod({ ...config, ...hidden, home, sharedQueue: taskQueue, warn });

  const server = await findServer(temporal ?? configuredTarget(), home);
  cleanups.push(() => server.release());
  const { namespace, ...target } = server.target;
  addSecret(target.apiKey);
  for (const [name, value] of Object.entries(target.metadata ?? {})) addSetting(name, String(value));
  const connection = await NativeConnection.connect(target).catch((error: unknown) => {
    throw unreachable(target, error);
  });
  cleanups.push(() => connection.close());
  const identity = await claimPod(home, taskQueue);
  cleanups.push(() => identity.release());
  const { workflowBundle, dataConverter, interceptors } = await workflowOptions(config);
  const client = new Client({ connection, namespace, dataConverter });
  const attributes = new SearchAttributes(client);
  await attributes.register(warn);
  const agentIds = config.agents.map(({ id }) => id);
  const { monitor, sinks } = startMonitor(client, taskQueue, agentIds, outlet);
  cleanups.push(() => monitor.close());

  const stopped = new AbortController();
  let isReady = () => false;
  if (healthPort !== undefined) {
    const health = await serveHealth(healthPort, () => isReady());
    cleanups.push(() => health.close().closeAllConnections());
  }

  function newPollers(): Pollers {
    const pollers = new Pollers({ connection, namespace, dataConverter, interceptors }, () => stopped.abort());
    cleanups.push(() => pollers.stop());
    return pollers;
  }
  await newPollers().add({
    ...workflowTaskOptions(config, () => buildIdOf(workflowBundle)),
    taskQueue,
    workflowBundle,
    sinks,
    activities: localActivities(client, attributes),
  });
  const pod = openPod(client, monitor, identity, target.address, await embeddedUiAt(target.address, home));
  cleanups.push(() => pod.close());
  const stopAddingAgents = await pollActivityQueues(newPollers(), pod, config);
  cleanups.push(stopAddingAgents);

  isReady = () => !stopped.signal.aborted && pod.reachesServer();
  // A queue may have failed already, while the later ones started.
  const stopping = stopped.signal.aborted ? Promise.resolve() : once(stopped.signal, 'abort');
  const done = stopping.then(() => runBackwards(cleanups));
  return {
    address: target.address,
    done,
    stop() {
      stopped.abort();
      return done;
    },
  };
}

/** Runs every clean-up, the last first, and then throws the first error, if there was one. */
async function runBackwards(cleanups: Cleanup[]): Promise<void> {
  const errors: unknown[] = [];
  for (const cleanup of cleanups.toReversed()) {
    try {
      await cleanup();
    } catch (error) {
      errors.push(error);
    }
  }
  if (errors.length > 0) throw errors[0];
}

/** `/healthz` answers while the process does. `/readyz` also needs `isReady`. */
async function serveHealth(port: number, isReady: () => boolean): Promise<Server> {
  const server = createServer(({ url }, response) => {
    const answer = (ok: boolean) => response.writeHead(ok ? 200 : 503).end(ok ? 'ok\n' : 'not ready\n');
    if (url === '/healthz') answer(true);
    else if (url === '/readyz') answer(isReady());
    else response.writeHead(404).end();
  });
  await once(server.listen(port), 'listening');
  return server;
}
