import { ApplicationFailure, condition, defineUpdate, setHandler } from '@temporalio/workflow';
import { DECIDE, type Decision, type DecisionUpdate, STEER, type Steering } from './contract/run';
import type { Progress } from './contract/tree';
import { LIMITS } from './contract/limits';
import { clip, oneLine } from './support/text';

const REMEMBERED_IDS = 100;
const NAME_LENGTH = 200;

const steer = defineUpdate<unknown, [Steering]>(STEER);
const decide = defineUpdate<unknown, [DecisionUpdate]>(DECIDE);

/** What people send to a running agent: steering, and answers to its requests for approval. */
export class Inbox {
  private closed = false;
  /** By `callRef`; undefined while the request waits. */
  private readonly requests = new Map<string, Decision | undefined>();

  constructor(private readonly progress: Progress) {
    setHandler(steer, (steering) => this.steer(steering), {
      description: 'Puts { text } before the next turn.',
      validator: (steering: Steering) => refuseIf(this.steeringProblem(steering)),
    });
    setHandler(decide, (update) => this.decide(update), {
      description: 'Answers a request for approval: { call, allow, reason?, by? }.',
      validator: (update: DecisionUpdate) => refuseIf(this.decisionProblem(update)),
    });
  }

  /** Steering that no turn has read yet. */
  get steering(): string[] {
    return this.progress.notes.filter((note) => note.origin === 'steer').map((note) => note.content);
  }

  async awaitDecision(call: string, timeoutMs: number, summary: string): Promise<Decision> {
    this.requests.set(call, undefined);
    try {
      await condition(() => this.requests.get(call) !== undefined, timeoutMs, { summary });
      return this.requests.get(call) ?? { allow: false, reason: `Nobody answered within ${timeoutMs / 1000} seconds.` };
    } finally {
      this.requests.delete(call);
    }
  }

  close(): void {
    this.closed = true;
  }

  private steer({ text, id }: Steering): void {
    if (this.isRepeat(id)) return;
    if (id) this.progress.steeringIds = [...this.progress.steeringIds, id].slice(-REMEMBERED_IDS);
    this.progress.notes.push({ role: 'user', content: text, origin: 'steer' });
  }

  private decide({ call, allow, reason, by }: DecisionUpdate): void {
    this.requests.set(call, {
      allow,
      reason: reason && clip(reason, LIMITS.errorText),
      by: by && oneLine(by, NAME_LENGTH),
    });
  }

  private isRepeat(id?: string): boolean {
    return id !== undefined && this.progress.steeringIds.includes(id);
  }

  private steeringProblem({ text, id }: Partial<Steering> = {}): string | undefined {
    if (this.isRepeat(id)) return undefined;
    if (this.closed) return 'The run is ending and takes no more steering.';
    if (typeof text !== 'string' || !text.trim()) return 'Steering needs a "text" that is not empty.';
    if (text.length > LIMITS.steeringMessage) return `Steering is limited to ${LIMITS.steeringMessage} characters.`;
    const waiting = this.steering.length;
    return waiting < LIMITS.waitingSteeringMessages ? undefined : `${waiting} messages wait for the next turn already.`;
  }

  private decisionProblem({ call = '', allow, reason = '', by = '' }: Partial<DecisionUpdate> = {}):
    string | undefined {
    if (typeof allow !== 'boolean' || typeof reason !== 'string' || typeof by !== 'string') {
      return 'A decision is { call, allow, reason?, by? }.';
    }
    return this.requests.has(call) && !this.requests.get(call)
      ? undefined
      : `Call ${call} is not waiting for approval.`;
  }
}

function refuseIf(problem?: string): void {
  if (problem) throw ApplicationFailure.nonRetryable(problem);
}
