import { setTimeout as sleep } from 'node:timers/promises';
import { Worker, type WorkerOptions, type WorkerTuner } from '@temporalio/worker';
import { agentQueue, movesQueue } from '../workflows/contract/names';
import { errorMessage } from '../workflows/support/text';
import { type CyberineConfig, podTimeoutMs } from './config/config';

/** A private queue that ran out of slots would look dead. Calls that must wait do so inside their activity. */
const UNLIMITED_SLOTS = 100_000;
/**
 * The server stores each task that finds no open poll. Two queues have this many, since proxies often allow a connection
 * only 100 requests at once.
 */
const OPEN_POLLS = 32;
const ROOM_RECHECK_MS = 50;
const AGENTS_RECHECK_MS = 2000;

/** Temporal workers, one for each queue, that stop together. `onStop` hears when any of them has stopped. */
export class Pollers {
  private readonly running: { worker: Worker; run: Promise<void> }[] = [];

  constructor(
    private readonly common: Partial<WorkerOptions>,
    private readonly onStop: () => void,
  ) {}

  async add(queue: WorkerOptions): Promise<void> {
    const worker = await Worker.create({ ...this.common, ...queue });
    const run = worker.run();
    void run.catch(() => undefined).then(this.onStop);
    this.running.push({ worker, run });
  }

  /** Waits for all of them, and then throws the fault that stopped one, if there was any. */
  async stop(): Promise<void> {
    for (const { worker } of this.running) if (worker.getState() === 'RUNNING') worker.shutdown();
    const runs = this.running.map(({ run }) => run);
    await Promise.allSettled(runs);
    await Promise.all(runs);
  }
}

/** How the shared queue is polled for workflow tasks. */
export function workflowTaskOptions(config: CyberineConfig, buildId: () => string): Partial<WorkerOptions> {
  return {
    // eslint-disable-next-line @typescript-eslint/no-deprecated -- It only names the build, as the SDK would otherwise.
    ...(config.deployment ? versionOf(config) : { buildId: buildId() }),
    // With the SDK's five polls, a busy pod's own tasks time out in its queue, and it replays their runs.
    workflowTaskPollerBehavior: { type: 'simple-maximum', maximum: OPEN_POLLS },
    maxConcurrentWorkflowTaskExecutions: 100,
    // Few polls go to the shared queue, where each open poll of a frozen pod swallows a task.
    nonStickyToStickyPollRatio: 0.07,
    // A root and one child for each place. A workflow that is not in memory is replayed for each of its tasks.
    maxCachedWorkflows: Math.max(1000, 2 * (config.maxRuns ?? 0)),
    // A run waits this long for the pod that has it in memory, and then another pod replays it.
    stickyQueueScheduleToStartTimeout: Math.max(1000, Math.round(podTimeoutMs(config) / 2)),
    enableNonLocalActivities: false,
    // The SDK takes workflow code for deadlocked after 5 s by the clock, which also runs while the pod is frozen, and
    // Node then aborts the process (nodejs/node#38503). The SDK reads this option, but its types leave it out.
    ...{ isolateExecutionTimeout: '2 minutes' },
  };
}

interface PolledPod {
  activities: object;
  queue: string;
  sharedQueue: string;
  /** How many more root runs it can take. */
  room: () => number;
  /** The agents that it can run now. More may follow, when the file with an API key appears. */
  agentIds: () => string[];
  warn: (message: string) => void;
}

/** Polls a pod's private queue, the moves queue, the shared queue and each agent's. The result stops adding agents. */
export async function pollActivityQueues(pollers: Pollers, pod: PolledPod, config: CyberineConfig) {
  const { sharedQueue } = pod;
  const common = {
    activities: pod.activities,
    shutdownGraceTime: Math.round((config.drainSeconds ?? 60) * 1000),
    // Activities set their own pace. This only bounds it.
    maxHeartbeatThrottleInterval: 1000,
  };
  const versioned = { ...common, ...versionOf(config) };
  // The private queue has no version: a run's calls must reach the pod that holds its files, whichever is current.
  await pollers.add({
    ...common,
    taskQueue: pod.queue,
    maxConcurrentActivityTaskExecutions: UNLIMITED_SLOTS,
    maxConcurrentActivityTaskPolls: OPEN_POLLS,
  });
  await pollers.add({ ...versioned, taskQueue: movesQueue(sharedQueue), maxConcurrentActivityTaskPolls: 1 });
  await pollers.add({
    ...versioned,
    taskQueue: sharedQueue,
    tuner: admissionTuner(pod.room),
    activityTaskPollerBehavior: { type: 'simple-maximum', maximum: 2 },
  });

  const polled = new Set<string>();
  async function pollNewAgents(): Promise<void> {
    for (const id of pod.agentIds().filter((each) => !polled.has(each))) {
      await pollers.add({ ...versioned, taskQueue: agentQueue(sharedQueue, id), maxConcurrentActivityTaskPolls: 1 });
      polled.add(id);
    }
  }
  await pollNewAgents();
  let adding = Promise.resolve();
  const timer = setInterval(() => {
    adding = adding
      .then(pollNewAgents)
      .catch((error: unknown) => pod.warn(`An agent's queue is not polled yet: ${errorMessage(error)}`));
  }, AGENTS_RECHECK_MS);
  return () => {
    clearInterval(timer);
    return adding;
  };
}

function versionOf({ deployment }: CyberineConfig): Pick<WorkerOptions, 'workerDeploymentOptions'> {
  if (!deployment) return {};
  const version = { deploymentName: deployment.name, buildId: deployment.buildId };
  const defaultVersioningBehavior = deployment.pinned ? 'PINNED' : 'AUTO_UPGRADE';
  return { workerDeploymentOptions: { version, useWorkerVersioning: true, defaultVersioningBehavior } };
}

/** Polls for a new root only while there is room for it, so a backlog stays on the shared queue for other pods. */
function admissionTuner(room: () => number): WorkerTuner {
  let reserved = 0;
  const tryReserveSlot = () => (reserved < room() ? { number: ++reserved } : null);
  const unused = { type: 'fixed-size', numSlots: 2 } as const;
  return {
    workflowTaskSlotSupplier: unused,
    localActivityTaskSlotSupplier: unused,
    nexusTaskSlotSupplier: unused,
    activityTaskSlotSupplier: {
      type: 'custom',
      async reserveSlot(_context, signal) {
        for (; ; await sleep(ROOM_RECHECK_MS)) {
          // The SDK logs any other error than the signal's own reason.
          signal.throwIfAborted();
          const permit = tryReserveSlot();
          if (permit) return permit;
        }
      },
      tryReserveSlot,
      markSlotUsed: () => undefined,
      releaseSlot: () => {
        reserved--;
      },
    },
  };
}
