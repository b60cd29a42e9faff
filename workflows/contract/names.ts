// How task queues, agents, turns and calls are named.
import { shellWord } from '../support/text';
import { LIMITS } from './limits';

export const DEFAULT_TASK_QUEUE = 'cyberine';

/** A run that brings its own worker has a queue of its own under the shared one. */
export const ownQueue = (sharedQueue: string, name: string) => `${sharedQueue}.run.${name}`;

/** Full pods poll this queue too, so a run that is under way never waits behind new ones. */
export const movesQueue = (sharedQueue: string) => `${sharedQueue}.moves`;

/** Polled by the pods that can run this agent. A run comes here after a pod that cannot has turned it down. */
export const agentQueue = (sharedQueue: string, agentId: string) => `${sharedQueue}.agent.${agentId}`;

/** Names a tool call within its agent: turns and calls both count from 1. */
export const callRef = (turn: number, index: number) => `${turn}.${index + 1}`;

/** A reviewer answers no tool call, so its id ends in a number that no call has. */
export const reviewerRef = (turn: number) => callRef(turn, LIMITS.callsPerTurn);

const REVIEWER = new RegExp(`/\\d+\\.${LIMITS.callsPerTurn + 1}$`);
export const isReviewer = (id: string) => REVIEWER.test(id);

export const turnRef = (position: string, turn: number) => `${position}@${turn}`;

/** A child's id is its parent's, a slash and its `callRef`, so what follows the root's id is its place in the tree. */
export const positionOf = (id: string, rootId: string) =>
  id.slice(id.startsWith(rootId) ? rootId.length : id.indexOf('/'));

export const isAtOrBelow = (position: string, ancestor: string) => `${position}/`.startsWith(`${ancestor}/`);

/** For a child whose usual id would be too long: the tree's key takes the place of the root's id. */
export const shortId = (key: string, position: string) => `~${key}${position}`;

/** A word of a command that people paste. An id may hold anything, so it is quoted for a shell unless it is plain. */
export const pastable = (word: string) => (/^[\w./][\w./:@-]*$/.test(word) ? word : shellWord(word));

export const followUpCommand = (id: string, task: string) => `cyberine run "${task}" --from ${pastable(id)}`;

/** Where a run's page is, below the address of the Temporal UI. */
export const uiPath = (namespace: string, id: string) => `/namespaces/${namespace}/workflows/${encodeURIComponent(id)}`;
