import type { PublishPlan } from '../../workflows/contract/job';
import type { Services } from '../pod/services';
import type { ActivityContext } from '../support/activity-context';
import { preparePullRequest } from './pull-request';

/** Tries all that publishing needs and that can be known before the model is paid. `base` is in the source's clone. */
export function preflight(services: Services, plan: PublishPlan, base: string, activity: ActivityContext) {
  return preparePullRequest(services, plan, base, activity);
}
