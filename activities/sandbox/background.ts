import { randomUUID } from 'node:crypto';
import { EventEmitter, once } from 'node:events';
import { Mutex } from 'async-mutex';
import { isAtOrBelow } from '../../workflows/contract/names';
import { type CommandExit, type Launch, relay, type Relayed } from './capture';
import { Excerpt, type OutputFile, type OutputFiles } from './output';
import { pause, tetherFromOutside } from './processes';

export const MAX_RUNNING = 8;
const MAX_REMEMBERED = 32;

export interface BackgroundCommand {
  argv: readonly string[];
  stdin: string;
  /** The place in the tree of the agent that starts it. */
  position: string;
  /** How much of the unread output is held. */
  limit: number;
}

/** A command that outlives the call that started it. */
export class BackgroundProcess {
  /** Set once all of its processes are gone. */
  exit?: CommandExit;
  /** How often the model has waited for its end. */
  waits = 0;
  readonly gone: Promise<void>;
  private readonly relayed: Relayed;
  private readonly events = new EventEmitter();
  private unread: Excerpt;

  constructor(
    readonly id: string,
    readonly command: BackgroundCommand,
    launch: Launch,
    readonly file: OutputFile,
  ) {
    this.unread = new Excerpt(command.limit);
    const emit = (text: string) => {
      file.add(text);
      this.unread.add(text);
    };
    this.relayed = relay(launch, command.argv, { stdin: command.stdin, lingerMs: Infinity, emit });
    const { child, ended } = this.relayed;
    child.stdout.on('data', () => this.events.emit('output'));
    const untether = child.pid === undefined ? undefined : tetherFromOutside(child.pid);
    this.gone = ended
      .catch((): CommandExit => ({ status: 'killed', remark: '' }))
      .then((exit) => {
        untether?.();
        file.close();
        this.exit = exit;
        this.events.emit('output');
        this.events.emit('end');
      });
  }

  get group(): number | undefined {
    return this.relayed.child.pid;
  }

  /** Resolves at its end, after `timeoutMs`, or, for `output`, as soon as there is some to read. */
  async waitFor(event: 'output' | 'end', timeoutMs: number, signal: AbortSignal): Promise<void> {
    if (event === 'output') this.flush();
    if (this.exit || (event === 'output' && this.unread.length > 0)) return;
    const late = new AbortController();
    const timer = setTimeout(() => late.abort(), timeoutMs);
    await once(this.events, event, { signal: AbortSignal.any([signal, late.signal]) }).catch(() => undefined);
    clearTimeout(timer);
    signal.throwIfAborted();
  }

  flush(): void {
    if (!this.exit) this.relayed.flush();
  }

  /** What it has written since the last time. */
  takeOutput(): string {
    this.flush();
    const text = this.unread.text(this.file.describe());
    this.unread = new Excerpt(this.command.limit);
    return text;
  }

  stop(): Promise<void> {
    this.relayed.kill();
    return this.gone;
  }
}

/** One run's background processes on this pod. */
export class BackgroundProcesses {
  private readonly id = randomUUID();
  private readonly known = new Map<string, BackgroundProcess>();
  private readonly changes = new Mutex();
  private count = 0;
  private pauses = 0;
  private resume?: () => void;

  constructor(private readonly files: OutputFiles) {}

  get running(): BackgroundProcess[] {
    return [...this.known.values()].filter(({ exit }) => !exit);
  }

  /** For the workflow. When `id` changes or the state is gone, it tells the model that its processes are lost. */
  get state(): { id: string; running: boolean } | undefined {
    return this.count > 0 ? { id: this.id, running: this.running.length > 0 } : undefined;
  }

  find(id: string): BackgroundProcess | undefined {
    return this.known.get(id);
  }

  start(command: BackgroundCommand, launch: Launch, signal: AbortSignal): Promise<BackgroundProcess> {
    return this.changes.runExclusive(() => {
      const { running } = this;
      if (running.length >= MAX_RUNNING) {
        const ids = running.map(({ id }) => id).join(', ');
        throw new Error(`At most ${MAX_RUNNING} background processes may run. Stop one of ${ids} first.`);
      }
      signal.throwIfAborted();
      const started = new BackgroundProcess(`bg${++this.count}`, command, launch, this.files.create());
      this.known.set(started.id, started);
      const oldest = [...this.known.values()].find(({ exit }) => exit);
      if (oldest && this.known.size > MAX_REMEMBERED) this.known.delete(oldest.id);
      return started;
    });
  }

  /** Kills those that the agent at `position` and its descendants started. Default: all. */
  stopAll(position = ''): Promise<void> {
    return this.changes.runExclusive(async () => {
      const theirs = this.running.filter(({ command }) => isAtOrBelow(command.position, position));
      await Promise.all(theirs.map((each) => each.stop()));
    });
  }

  /** Runs `body` while none of them can change a file. */
  async whilePaused<Value>(body: () => Promise<Value>): Promise<Value> {
    if (this.running.length === 0) return body();
    this.pauses++;
    try {
      await this.changes.runExclusive(async () => {
        this.resume ??= await pause(this.running.flatMap(({ group }) => group ?? []));
        for (const each of this.running) each.flush();
      });
      return await body();
    } finally {
      if (--this.pauses === 0) {
        this.resume?.();
        this.resume = undefined;
      }
    }
  }
}
