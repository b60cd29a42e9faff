import { once } from 'node:events';
import { Client } from '@temporalio/client';
import { NativeConnection, Runtime, Worker, type WorkerOptions as TemporalOptions } from '@temporalio/worker';
import { parse } from '../activities/support/schemas';
import { addSecret, addSetting, scrubLog } from '../activities/support/secrets';
import { agentQueue, DEFAULT_TASK_QUEUE, movesQueue } from '../workflows/contract/names';
import { admissionTuner } from './admission';
import { Cleanups } from './cleanups';
import { configSchema, type CyberineConfig, podTimeoutMs } from './config/config';
import { cyberineHome } from './config/environment';
import { forEachAgent } from './each-agent';
import { isEmbeddedAt } from './embedded/lease';
import { serveHealth } from './health';
import { preparePod } from './pod';
import { claimPod } from './pod-identity';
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
}

export interface RunningWorker {
  /** Of the Temporal server. */
  address: string;
  /** Drains: takes no new run, lets calls in flight finish, and leaves the rest to other workers. */
  stop(): Promise<void>;
  /** Settles when the worker has stopped, and rejects if a fault stopped it. */
  done: Promise<void>;
}

/** A private queue that ran out of slots would look dead. Calls that must wait do so inside their activity. */
const UNLIMITED_SLOTS = 100_000;

const WORKFLOW_TASKS: Partial<TemporalOptions> = {
  // With the SDK's five polls, a busy pod's own tasks time out in its queue, and it replays their runs.
  workflowTaskPollerBehavior: { type: 'simple-maximum', maximum: 32 },
  maxConcurrentWorkflowTaskExecutions: 100,
  // Few of them on the shared queue, where each open poll of a frozen pod swallows a task.
  nonStickyToStickyPollRatio: 0.07,
};

/** Resolves when the worker is polling. It installs no signal handler: call `stop` from your own. */
export async function startWorker(options: WorkerOptions): Promise<RunningWorker> {
  const cleanups = new Cleanups();
  try {
    return await start(options, cleanups);
  } catch (error) {
    await cleanups.run();
    throw error;
  }
}

function versionOf({ deployment }: CyberineConfig): Pick<TemporalOptions, 'workerDeploymentOptions'> {
  if (!deployment) return {};
  const version = { deploymentName: deployment.name, buildId: deployment.buildId };
  const defaultVersioningBehavior = deployment.pinned ? 'PINNED' : 'AUTO_UPGRADE';
  return { workerDeploymentOptions: { version, useWorkerVersioning: true, defaultVersioningBehavior } };
}

/** Clean-ups run last to first, which is the order of a drain: the activity queues, the pod, and workflow tasks last. */
async function start(options: WorkerOptions, cleanups: Cleanups): Promise<RunningWorker> {
  const {
    taskQueue = DEFAULT_TASK_QUEUE,
    home = cyberineHome(),
    hiddenFiles = [],
    hiddenVariables = [],
    ...rest
  } = options;
  const { temporal, healthPort, metricsPort, logLevel, onWarning, ...config } = rest;
  parse(configSchema, config, "The worker's options are not valid");
  installRuntime({ logLevel, metricsPort });
  const { logger } = Runtime.instance();
  const warn = (message: string) => void (onWarning ?? logger.warn.bind(logger))(scrubLog(message));
  const openPod = await preparePod({ ...config, home, sharedQueue: taskQueue, hiddenFiles, hiddenVariables, warn });

  const server = cleanups.adopt(await findServer(temporal ?? configuredTarget(), home), (held) => held.release());
  const { namespace, ...target } = server.target;
  addSecret(target.apiKey);
  for (const [name, value] of Object.entries(target.metadata ?? {})) addSetting(name, String(value));
  const connection = await NativeConnection.connect(target).catch((error: unknown) => {
    throw unreachable(target, error);
  });
  cleanups.defer(() => connection.close());
  const identity = cleanups.adopt(await claimPod(home, taskQueue), (held) => held.release());
  const { workflowBundle, dataConverter, interceptors } = await workflowOptions(config);
  const client = new Client({ connection, namespace, dataConverter });
  const attributes = new SearchAttributes(client);
  await attributes.register(warn);

  const stopped = new AbortController();
  let isReady = () => false;
  if (healthPort !== undefined) {
    const health = await serveHealth(healthPort, () => isReady());
    cleanups.defer(() => health.close().closeAllConnections());
  }

  /** Gives a function that adds more queues, which are to stop together with these. */
  async function poll(...queues: TemporalOptions[]) {
    const running: [Worker, Promise<void>][] = [];
    cleanups.defer(async () => {
      for (const [worker] of running) if (worker.getState() === 'RUNNING') worker.shutdown();
      await Promise.allSettled(running.map(([, run]) => run));
      await Promise.all(running.map(([, run]) => run));
    });
    async function add(queue: TemporalOptions): Promise<void> {
      const worker = await Worker.create({ connection, namespace, dataConverter, interceptors, ...queue });
      const run = worker.run();
      void run.catch(() => undefined).then(() => stopped.abort());
      running.push([worker, run]);
    }
    for (const queue of queues) await add(queue);
    return add;
  }

  // A run waits this long for the pod that has it in memory, and then another pod replays it.
  const stickyQueueScheduleToStartTimeout = Math.max(1000, Math.round(podTimeoutMs(config) / 2));
  const versioned = versionOf(config);
  await poll({
    ...WORKFLOW_TASKS,
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- Only as a label, which the SDK fills in otherwise.
    ...(config.deployment ? versioned : { buildId: buildIdOf(workflowBundle) }),
    taskQueue,
    workflowBundle,
    // A root and one child for each place. A workflow that is not in memory is replayed for each of its tasks.
    maxCachedWorkflows: Math.max(1000, 2 * (config.maxRuns ?? 0)),
    stickyQueueScheduleToStartTimeout,
    activities: localActivities(client, attributes),
    enableNonLocalActivities: false,
  });
  const embedded = await isEmbeddedAt(target.address, home);
  const pod = cleanups.adopt(openPod(client, identity, target.address, embedded), (opened) => opened.close());
  const { activities } = pod;
  const shared = {
    activities,
    shutdownGraceTime: Math.round((config.drainSeconds ?? 60) * 1000),
    // Activities set their own pace. This only bounds it.
    maxHeartbeatThrottleInterval: 1000,
  };
  const onEveryPod = (name: string) => ({
    ...shared,
    ...versioned,
    taskQueue: name,
    maxConcurrentActivityTaskPolls: 1,
  });
  const alsoPoll = await poll(
    // Of no version: a run's calls must reach the pod that holds its files, whichever version is current.
    { ...shared, taskQueue: identity.queue, maxConcurrentActivityTaskExecutions: UNLIMITED_SLOTS },
    onEveryPod(movesQueue(taskQueue)),
    {
      ...shared,
      ...versioned,
      taskQueue,
      tuner: admissionTuner(pod.room),
      activityTaskPollerBehavior: { type: 'simple-maximum', maximum: 2 },
    },
  );
  cleanups.defer(await forEachAgent(pod.agentIds, (id) => alsoPoll(onEveryPod(agentQueue(taskQueue, id))), warn));

  isReady = () => !stopped.signal.aborted && pod.reachesServer();
  // A queue may have failed already, while the later ones started.
  const stopping = stopped.signal.aborted ? Promise.resolve() : once(stopped.signal, 'abort');
  const done = stopping.then(() => cleanups.run());
  return {
    address: target.address,
    done,
    stop() {
      stopped.abort();
      return done;
    },
  };
}
