import { existsSync, statSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { resolve } from 'node:path';
import { legacyHookDecode } from '@exodus/bytes/encoding-lite.js';
import { runOptionsSchema } from '../../activities/admission/input-schema';
import { parse } from '../../activities/support/schemas';
import { isObject } from '../../activities/support/json';
import { checkRef, checkRepo } from '../../activities/workspaces/git/addresses';
import { checkedBatchTask, sizeProblem, tooManyTasks } from '../../client/agent-batch';
import { BATCH_LIMITS } from '../../workflows/contract/batch';
import type { RunInput } from '../../workflows/contract/run';
import { errorMessage, oneLine } from '../../workflows/support/text';
import { type Draft, withDefaults } from '../run-input';
import { UsageError } from '../terminal';
import { FENCE, type Listener, readCsv } from './csv';

const FAULTS_SHOWN = 20;

export interface BatchFile {
  tasks: RunInput[];
  /** Where each task begins. */
  lines: number[];
  warnings: string[];
}

export interface FileOptions {
  batchId: string;
  defaults: Draft;
  /** A row may leave its repo out, and work in an empty folder. */
  scratch?: boolean;
}

/** Reads JSON Lines or CSV, and checks all of it. The error names each line that is at fault. */
export async function readBatchFile(path: string, { batchId, defaults, scratch }: FileOptions): Promise<BatchFile> {
  if ((statSync(path, { throwIfNoEntry: false })?.size ?? 0) > BATCH_LIMITS.bytes) {
    throw new UsageError(`${path} has more than ${BATCH_LIMITS.bytes} bytes, the limit of a batch. Split it.`);
  }
  const text = withoutFence(await readText(path));
  const file: BatchFile = { tasks: [], lines: [], warnings: [] };
  const faults: [number, string][] = [];
  const located = (line: number, message: string) => `${path}, line ${line}: ${oneLine(message, 400)}`;
  const listener: Listener = {
    fault: (line, message) => faults.push([line, message]),
    warn: (line, message) => file.warnings.push(located(line, message)),
    task(line, read) {
      if (file.tasks.length + faults.length >= BATCH_LIMITS.tasks && faults.length > 0) return;
      if (file.tasks.length === BATCH_LIMITS.tasks) throw new UsageError(located(line, tooManyTasks()));
      try {
        file.tasks.push(checkedTask(withDefaults(defaults, read()), batchId));
        file.lines.push(line);
      } catch (error) {
        listener.fault(line, errorMessage(error));
      }
    },
  };

  if (isJson(path, text)) readJsonLines(text, listener);
  else if (text.trim()) {
    const columns = readCsv(text, listener);
    if (!scratch && (columns.includes('repo') || columns.includes('dir'))) findMissingWorkspaces(file, listener);
  }
  findSharedBranches(file, listener);

  const shown = faults
    .sort(([a], [b]) => a - b)
    .slice(0, FAULTS_SHOWN)
    .map((fault) => located(...fault));
  if (faults.length > FAULTS_SHOWN) shown.push('More lines are at fault.');
  if (faults.length > 0) throw new UsageError([...shown, 'Nothing was started.'].join('\n'));
  const problem = sizeProblem(file.tasks);
  if (problem) throw new UsageError(`${path}: ${problem}`);
  return file;
}

/** A byte order mark says whether it is UTF-8 or UTF-16. Other encodings cannot be told apart, and are refused. */
async function readText(path: string): Promise<string> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw new UsageError(`Cannot read ${path}: ${errorMessage(error)}`);
  });
  const text = legacyHookDecode(bytes).replace(/\r\n?/g, '\n');
  const at = text.search(/[\0\ufffd]/);
  if (at < 0) return text;
  const advice = 'Save the file as UTF-8, which a spreadsheet calls "CSV UTF-8".';
  throw new UsageError(`${path}, line ${text.slice(0, at).split('\n').length}: A character is unreadable. ${advice}`);
}

/** Empties the two lines of a Markdown code fence that holds the whole text, so the others keep their numbers. */
function withoutFence(text: string): string {
  const lines = text.trimEnd().split('\n');
  const first = lines.findIndex((line) => line.trim());
  const isFenced = [first, -1].every((index) => FENCE.test(lines.at(index) ?? ''));
  return isFenced ? lines.with(first, '').with(-1, '').join('\n') : text;
}

const isJson = (path: string, text: string) =>
  /\.(jsonl?|ndjson)$/i.test(path) || (!/\.[ct]sv$/i.test(path) && text.trimStart().startsWith('{'));

function readJsonLines(text: string, listener: Listener): void {
  if (text.trimStart().startsWith('[')) return listener.fault(1, 'This is a JSON array. Put one object on each line.');
  for (const [index, line] of text.split('\n').entries()) {
    if (line.trim()) listener.task(index + 1, () => objectIn(line.trim()));
  }
}

function objectIn(line: string): Draft {
  let value: unknown;
  try {
    value = JSON.parse(line);
  } catch (error) {
    // The parser's own words quote the line, which may hold a credential.
    const position = /at position (\d+)/.exec(errorMessage(error))?.[1];
    const where = position ? ` at character ${Number(position) + 1}` : '';
    throw new Error(`It is not valid JSON${where}. Each line must hold one whole object.`, { cause: error });
  }
  if (!isObject(value)) throw new Error('It is not a JSON object.');
  return value;
}

/** Checks a task, and makes its paths absolute as `run` does. */
function checkedTask(draft: Draft, batchId: string): RunInput {
  if (draft.task === undefined && !draft.from) throw new Error('It has no task. Give it one, or pass --task.');
  const { task: text = '', ...options } = draft;
  parse(runOptionsSchema, options, 'It is not valid');
  const task = checkedBatchTask({ task: text, ...options } as RunInput, batchId);
  const { workspace, publish, from } = task;
  if (publish?.branch !== undefined) checkRef(publish.branch);
  if (publish && !(workspace ? 'repo' in workspace : from)) throw new Error('Only a task on a repo can be published.');
  if (!workspace) return task;
  if ('dir' in workspace) return { ...task, workspace: { ...workspace, dir: resolve(workspace.dir) } };
  const { repo, ref } = workspace;
  checkRepo(repo);
  if (ref !== undefined) checkRef(ref);
  return { ...task, workspace: { ...workspace, repo: existsSync(repo) ? resolve(repo) : repo } };
}

/** In a file with a column for the workspace, a row without one is more often a slip or a line of totals than a task. */
function findMissingWorkspaces({ tasks, lines }: BatchFile, listener: Listener): void {
  for (const [index, { workspace, from }] of tasks.entries()) {
    if (workspace ?? from) continue;
    listener.fault(lines[index] ?? 0, 'It has no repo or dir. To run it in an empty folder, pass --scratch.');
  }
}

/** If two tasks name one branch, the second would do all its work and then fail to publish. */
function findSharedBranches({ tasks, lines }: BatchFile, listener: Listener): void {
  const firstLines = new Map<string, number>();
  for (const [index, { workspace, publish }] of tasks.entries()) {
    if (!publish?.branch || !workspace || !('repo' in workspace)) continue;
    const [target, line] = [`${publish.branch} ${workspace.repo}`, lines[index] ?? 0];
    const first = firstLines.get(target);
    if (first) listener.fault(line, `Line ${first} publishes to the branch "${publish.branch}" of the same repo.`);
    else firstLines.set(target, line);
  }
}
