import { proxyActivities, workflowInfo } from '@temporalio/workflow';
import type { BatchActivities } from '../contract/batch';
import { movesQueue } from '../contract/names';

/** They only read, or are safe to repeat, so they are tried until a pod answers. */
export const onAnyPod = () =>
  proxyActivities<BatchActivities>({
    taskQueue: movesQueue(workflowInfo().taskQueue),
    startToCloseTimeout: '10 minutes',
    heartbeatTimeout: '10 seconds',
    retry: { maximumInterval: '30 seconds' },
  });
