import type { Usage } from './usage';

export interface ToolCall {
  /** Unique within its conversation. */
  id: string;
  name: string;
  /** JSON text as the model wrote it, which may be invalid. */
  arguments: string;
  /** The provider's own data on this call, sent back as it came. */
  extraContent?: unknown;
  /** Why the call must not run, in words for the model: it was cut off, say. */
  problem?: string;
}

export interface UserMessage {
  role: 'user';
  content: string;
  /** `task` and `steer` are a person's words. The product writes the others. */
  origin: 'task' | 'steer' | 'loop' | 'workspace';
}

export interface AssistantMessage {
  role: 'assistant';
  content: string;
  toolCalls: ToolCall[];
  /** The provider's reasoning fields, by their names on the wire, sent back as they came. */
  reasoning?: Record<string, unknown>;
  usage?: Usage;
}

export interface ToolResultMessage {
  role: 'tool';
  toolCallId: string;
  toolName: string;
  content: string;
  isError: boolean;
}

export type Message = UserMessage | AssistantMessage | ToolResultMessage;

/** Stands in for all that came before it, except a person's words and the last `keeps` messages. */
export interface SummaryMessage {
  role: 'summary';
  content: string;
  keeps: number;
}

export interface ToolDefinition {
  name: string;
  description: string;
  /** JSON Schema. */
  parameters: Record<string, unknown>;
}
