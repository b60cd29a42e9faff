// The entry point `cyberine-loop/client`. It exports what docs/client.md names.
export type { RunInput, RunResult } from '../workflows/contract/run';
export { addUsage, calculateCostUsd, emptyUsage, type Usage } from '../workflows/contract/usage';
export type { AgentBatch } from './agent-batch';
export { AgentClient } from './agent-client';
export type { AgentRun } from './agent-run';
export type { AgentTicket } from './agent-ticket';
export type { AgentEvent } from './history/events';
