// Spans in OpenTelemetry's GenAI conventions. Every id comes from the tree's key, so pods pass no context between them.
import { createHash, randomBytes } from 'node:crypto';
import { Context } from '@temporalio/activity';
import { LRUCache } from 'lru-cache';
import type { ToolInput, ToolOutcome } from '../../workflows/contract/activities';
import type { Message } from '../../workflows/contract/messages';
import type { AgentEnding, TreeRef } from '../../workflows/contract/monitor';
import { positionOf } from '../../workflows/contract/names';
import { treeKeyOf } from '../../workflows/contract/tree';
import { type Bill, totalTokens } from '../../workflows/contract/usage';
import { clip } from '../../workflows/support/text';
import type { LlmReply, LlmRequest } from '../model/llm';
import { vendorFor } from '../model/vendors';
import type { ActivityContext } from '../support/activity-context';
import { scrubLog } from '../support/secrets';
import type { Model } from './agent';

export interface FinishedSpan {
  name: string;
  traceId: string;
  spanId: string;
  parentId?: string;
  startedAt: Date;
  /** Default: now. */
  endedAt?: Date;
  /** It is a request to another service. */
  isClient?: true;
  /** A word from a fixed list. A message could quote the run's content. */
  errorType?: string;
  attributes: Record<string, string | number | boolean | string[] | undefined>;
}

export interface SpanOutlet {
  /** The user has opted in to prompts, replies, arguments and results. */
  takesContent: boolean;
  /** Only queues the span. */
  send(span: FinishedSpan): void;
  close(): Promise<void>;
}

type Who = Pick<ActivityContext, 'agentId' | 'workflowId'>;
type Details = Omit<FinishedSpan, 'traceId' | 'spanId' | 'parentId'>;

/** In characters, for all the texts of one attribute together. */
const MAX_CONTENT = 16_000;
/** The conventions' names for the vendors that they call otherwise than we do. */
const PROVIDERS: Record<string, string> = {
  azure: 'azure.ai.openai',
  bedrock: 'aws.bedrock',
  gemini: 'gcp.gemini',
  mistral: 'mistral_ai',
  vertex: 'gcp.vertex_ai',
  xai: 'x_ai',
};

export class Traces {
  /** When each tool call began that now waits for an approval or a child. */
  private readonly waiting = new LRUCache<string, Date>({ max: 10_000 });

  constructor(private readonly outlet: SpanOutlet) {}

  /** The totals have names of our own, so that a viewer which sums `gen_ai.usage` counts each call once. */
  agent(who: Who, ending: AgentEnding, startedAt: Date, endedAt: Date): void {
    const { tree, status, usage, labels = {}, task, text, error } = ending;
    const position = positionOf(who.workflowId, tree.rootId);
    const attributes = {
      'gen_ai.operation.name': 'invoke_agent',
      'cyberine.status': status,
      'cyberine.total_tokens': usage && totalTokens(usage),
      'cyberine.total_cost_usd': usage?.costUsd,
      ...Object.fromEntries(Object.entries(labels).map(([key, value]) => [`cyberine.label.${key}`, value])),
      ...(this.outlet.takesContent && {
        'gen_ai.input.messages': task && asMessages([{ role: 'user', origin: 'task', content: task }]),
        'gen_ai.output.messages': text && asMessages([{ role: 'assistant', content: text, toolCalls: [] }], 'stop'),
        'cyberine.error': error && shown(error),
      }),
    };
    const errorType = status === 'completed' ? undefined : status;
    const parentId = position ? agentSpanId(tree, position.slice(0, position.lastIndexOf('/'))) : undefined;
    const details = { name: `invoke_agent ${who.agentId}`, startedAt, endedAt, errorType, attributes };
    this.send(tree, who, details, { spanId: agentSpanId(tree, position), parentId });
  }

  /** Begins the span of one attempt at a model call. The result ends it, with the reply or the kind of failure. */
  chat(tree: TreeRef, who: Who, model: Model, request: LlmRequest, isSummary: boolean) {
    const startedAt = new Date();
    return (bill: Bill, outcome: LlmReply | string): void => {
      const [reply, errorType] = typeof outcome === 'string' ? [undefined, outcome] : [outcome];
      const reason = reply && (reply.cut ? 'length' : reply.toolCalls.length > 0 ? 'tool_call' : 'stop');
      const { name: vendor = 'unknown' } = vendorFor(model);
      const { system, messages } = request;
      // Earlier spans have the rest. Whole conversations would make a trace grow with the square of the rounds.
      const firstNew = messages.findLastIndex(({ role }) => role === 'assistant') + 1;
      const attributes = {
        'gen_ai.operation.name': 'chat',
        'gen_ai.provider.name': PROVIDERS[vendor] ?? vendor,
        'gen_ai.request.model': model.model,
        'gen_ai.response.finish_reasons': reason && [reason],
        'server.address': URL.parse(model.baseURL ?? '')?.hostname,
        'cyberine.summary': isSummary || undefined,
        ...(typeof bill === 'object' && {
          'gen_ai.usage.input_tokens': totalTokens(bill) - bill.outputTokens,
          'gen_ai.usage.output_tokens': bill.outputTokens,
          'gen_ai.usage.cache_read.input_tokens': bill.cacheReadTokens,
          'gen_ai.usage.cache_write.input_tokens': bill.cacheWriteTokens,
          'gen_ai.usage.cost': bill.costUsd,
        }),
        ...(this.outlet.takesContent && {
          'gen_ai.system_instructions':
            system && firstNew === 0 ? JSON.stringify([{ type: 'text', content: shown(system) }]) : undefined,
          'gen_ai.input.messages': asMessages(messages.slice(firstNew)),
          'gen_ai.output.messages': reply && asMessages([{ role: 'assistant', ...reply }], reason),
        }),
      };
      this.send(tree, who, { name: `chat ${model.model}`, startedAt, isClient: true, errorType, attributes });
    };
  }

  /** A call may take several steps, and has one span, which the step with the result sends. */
  async tool(input: ToolInput, activity: ActivityContext, name: string, step: () => Promise<ToolOutcome>) {
    const { scope, call, ref, resume } = input;
    const id = `${activity.runId}/${ref}`;
    const startedAt = this.waiting.get(id) ?? new Date();
    const end = (errorType?: string, result?: string) => {
      this.waiting.delete(id);
      const attributes = {
        'gen_ai.operation.name': 'execute_tool',
        'gen_ai.tool.name': name,
        'gen_ai.tool.call.id': call.id,
        'cyberine.approved': resume?.kind === 'decided' ? resume.allow : undefined,
        ...(this.outlet.takesContent && {
          'gen_ai.tool.call.arguments': shown(call.arguments),
          'gen_ai.tool.call.result': result && shown(result),
        }),
      };
      this.send(scope, activity, { name: `execute_tool ${name}`, startedAt, errorType, attributes });
    };
    this.waiting.set(id, startedAt);
    const outcome = await step().catch((error: unknown) => {
      // After any other failure, the workflow sends the call again or has a later step give it a result.
      if (activity.signal.aborted && !Context.current().cancellationDetails?.workerShutdown) end('cancelled');
      throw error;
    });
    if (outcome.kind !== 'result') return outcome;
    const isDenied = outcome.denied ?? (resume?.kind === 'decided' && !resume.allow);
    end(outcome.message.isError ? (isDenied ? 'denied' : 'tool_error') : undefined, outcome.message.content);
    return outcome;
  }

  /** A step of the job, such as the setup or a push. */
  async step<Value extends object>(tree: TreeRef, who: Who, name: string, step: () => Promise<Value>) {
    const details: Details = { name, startedAt: new Date(), errorType: 'failed', attributes: {} };
    try {
      const outcome = await step();
      const { passed, kind } = outcome as { passed?: boolean; kind?: string };
      if (passed !== false && kind !== 'refused') details.errorType = undefined;
      return outcome;
    } finally {
      this.send(tree, who, details);
    }
  }

  /** By default the span goes under that of its agent. */
  private send(tree: TreeRef, who: Who, details: Details, ids?: Pick<FinishedSpan, 'spanId' | 'parentId'>): void {
    const position = positionOf(who.workflowId, tree.rootId);
    this.outlet.send({
      ...details,
      ...(ids ?? { spanId: randomBytes(8).toString('hex'), parentId: agentSpanId(tree, position) }),
      traceId: traceKeyOf(tree).replaceAll('-', ''),
      attributes: {
        'gen_ai.agent.name': who.agentId,
        'gen_ai.conversation.id': tree.rootId,
        'cyberine.run.id': who.workflowId,
        ...details.attributes,
      },
    });
  }
}

/** A root that only publishes borrows the key of an earlier tree, for its checkpoints. */
const traceKeyOf = (tree: TreeRef) => (tree.isolation?.ownerId === tree.rootId ? tree.key : treeKeyOf(tree));

const agentSpanId = (tree: TreeRef, position: string) =>
  createHash('sha256')
    .update(`${traceKeyOf(tree)}${position}`)
    .digest('hex')
    .slice(0, 16);

/** Secrets go first, since a cut could leave half of one. */
const shown = (text: string, limit = MAX_CONTENT) => clip(scrubLog(text), limit).toWellFormed();

/** The conventions' JSON for messages. Images and reasoning stay out. */
function asMessages(messages: readonly Message[], finishReason?: string): string {
  const callsOf = (message: Message) => (message.role === 'assistant' ? message.toolCalls : []);
  const share = Math.floor(MAX_CONTENT / (messages.length + messages.flatMap(callsOf).length));
  const partsOf = (message: Message) => {
    const content = shown(message.content, share);
    if (message.role === 'tool') return [{ type: 'tool_call_response', id: message.toolCallId, response: content }];
    const calls = callsOf(message).map(({ id, name, arguments: json }) => {
      return { type: 'tool_call', id, name: shown(name, share), arguments: shown(json, share) };
    });
    return [...(content ? [{ type: 'text', content }] : []), ...calls];
  };
  return JSON.stringify(messages.map((it) => ({ role: it.role, parts: partsOf(it), finish_reason: finishReason })));
}
