/** What the body of an activity knows of that activity, and how it reports progress. */
export interface ActivityContext {
  agentId: string;
  workflowId: string;
  runId: string;
  activityId: string;
  signal: AbortSignal;
  /** The end of a reply so far. It goes out with the next heartbeat. */
  liveText?: string;
  /** Why the call makes no progress, for as long as that is so. It goes out with the next heartbeat. */
  waitingFor?: string;
  /** Resolves if the server still wants the call. A frozen worker that thaws holds tasks which it does not. */
  confirm(): Promise<void>;
}
