/** What a running activity knows of itself, and what it tells the server with its heartbeats. */
export interface ActivityContext {
  agentId: string;
  workflowId: string;
  runId: string;
  activityId: string;
  signal: AbortSignal;
  /** The end of the model's reply so far. It goes out with the next heartbeat. */
  liveText?: string;
  /** Why the activity makes no progress, for as long as that is so. It goes out with the next heartbeat. */
  waitingFor?: string;
  /** Rejects if the server has given the activity up. A frozen worker that thaws still holds tasks that have timed out. */
  confirm(): Promise<void>;
}
