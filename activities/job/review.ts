import type { ChildPlan } from '../../workflows/contract/activities';
import { RunFault } from '../support/failures';

export function planReview(): Promise<ChildPlan> {
  throw new RunFault('This worker cannot review.');
}
