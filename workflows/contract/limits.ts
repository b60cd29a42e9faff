// The product's fixed limits, and the checks that hold a run's input to them.
import { labelPairs, type Labels, type RunInput } from './run';

/** Sizes are in UTF-16 code units. Together they keep every payload under Temporal's 2 MB. */
export const LIMITS = {
  task: 200_000,
  steeringMessage: 20_000,
  waitingSteeringMessages: 10,
  toolArguments: 250_000,
  callsPerTurn: 64,
  toolOutput: 50_000,
  subagentAnswer: 16_000,
  answer: 200_000,
  command: 10_000,
  commandOutput: 16_000,
  outputSchema: 20_000,
  errorText: 2_000,
} as const;

/** With delays that double up to a minute, twenty attempts outlast an outage of fourteen minutes. */
export const DEFAULT_RETRY = { maxAttempts: 20, firstDelayMs: 1000 };

export const DEFAULT_MAX_WAIT_MS = 3_600_000;

/** In bytes. It is what Temporal's SQL schemas hold, and the usual `limit.maxIDLength` of a server that uses them. */
export const MAX_ID_LENGTH = 255;

const MAX_LABELS = 20;
const MAX_KEY = 63;
const MAX_VALUE = 128;
/** Temporal refuses a search attribute above 2 KB. */
const MAX_BYTES = 1500;

const KEY = /^[\p{L}\p{N}][\p{L}\p{M}\p{N}_./-]*$/u;
/** Control characters, line breaks, and halves of a surrogate pair. */
const NOT_TEXT = /[\p{Cc}\p{Cs}\p{Zl}\p{Zp}]/u;

/** Why a run should not be started with this input, as far as its starter can tell. */
export function startProblem(input: RunInput): string | undefined {
  return taskProblem(input) ?? labelsProblem(input.labels) ?? credentialProblem(input);
}

/** The worker refuses such a URL too, but by then history has it. */
function credentialProblem({ workspace }: RunInput): string | undefined {
  const repo = workspace && 'repo' in workspace ? workspace.repo : '';
  if (!URL.canParse(repo)) return undefined;
  const url = new URL(repo);
  if (!url.host || !(url.password || url.search || url.hash || (url.username && url.protocol !== 'ssh:'))) return;
  return "The repo URL holds credentials or a query, which would stay in history. Give them to the worker's git instead.";
}

/** Why a run cannot start with this input's task, if it cannot. The input comes from any client, so it may be anything. */
export function taskProblem(input: unknown): string | undefined {
  const { task, from } = (input ?? {}) as { task?: unknown; from?: { turn?: unknown } | null };
  if (typeof task !== 'string') return 'The input must be one JSON object with a string "task".';
  if (task.length > LIMITS.task) {
    return `The task has ${task.length} characters, and the limit is ${LIMITS.task}. Put the bulk in a workspace file.`;
  }
  return task.trim() || from?.turn !== undefined ? undefined : 'The task is empty.';
}

/** Why a run cannot have these labels, if it cannot. They come from any client, so they may be anything. */
export function labelsProblem(labels: unknown): string | undefined {
  if (labels === undefined) return undefined;
  if (typeof labels !== 'object' || labels === null || Array.isArray(labels)) {
    return 'The labels must be an object whose values are strings.';
  }
  const entries = Object.entries(labels);
  if (entries.length > MAX_LABELS) return `There are ${entries.length} labels, and the limit is ${MAX_LABELS}.`;
  const problem = entries.map(([key, value]) => labelProblem(key, value)).find(Boolean);
  if (problem) return problem;
  const bytes = new TextEncoder().encode(JSON.stringify(labelPairs(labels as Labels))).length;
  return bytes > MAX_BYTES ? `The labels take ${bytes} bytes together, and the limit is ${MAX_BYTES}.` : undefined;
}

function labelProblem(key: string, value: unknown): string | undefined {
  if (key.length > MAX_KEY) return `A label's key has ${key.length} characters, and the limit is ${MAX_KEY}.`;
  if (!KEY.test(key)) {
    return `${JSON.stringify(key)} is no key for a label. Use letters and digits, and after the first also _ . / and -.`;
  }
  if (typeof value !== 'string') return `The label "${key}" must be a string.`;
  if (value.length > MAX_VALUE)
    return `The label "${key}" has ${value.length} characters, and the limit is ${MAX_VALUE}.`;
  return NOT_TEXT.test(value) ? `The label "${key}" must be one line of text.` : undefined;
}
