export type {
  AssistantMessage,
  Message,
  SummaryMessage,
  ToolCall,
  ToolResultMessage,
  UserMessage,
} from '../workflows/contract/messages';
export type { Budget, RunInput, RunResult, RunStatus } from '../workflows/contract/run';
export { addUsage, calculateCostUsd, emptyUsage, type Usage } from '../workflows/contract/usage';
export { AgentClient } from './agent-client';
export type { AgentRun } from './agent-run';
export type { AgentBatch, BatchProgressReport, BatchReport, BatchResult, TaskResult } from './agent-batch';
export type { BatchOptions } from './start-batch';
export type { CostOptions, CostReport } from './history/costs';
export type { AgentEvent } from './history/events';
export type { ApprovalRequest } from './history/events';
export type { RunReport } from './history/report';
export type { ListOptions, RunSummary } from './history/listing';
