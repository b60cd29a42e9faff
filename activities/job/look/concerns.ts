import type { Concern } from '../../../workflows/contract/job';
import type { CheckpointStore } from '../../workspaces/checkout';
import type { GitState } from '../../workspaces/git/checkpoint-format';
import type { GitOptions } from '../../workspaces/git/run';

/** The commits after `start`, up to `commit`, with what their checkpoint says of the model's checkout. */
export interface Commits {
  base: string;
  start: string;
  commit: string;
  state?: GitState;
  uses?: string;
}

export type Finding = Concern & { paths: string[] };

/** What speaks against pushing these commits. It needs no checkout. */
export const concernsOfCommits: (
  store: CheckpointStore,
  commits: Commits,
  options: GitOptions,
) => Promise<Finding[]> = () => Promise.resolve([]);
