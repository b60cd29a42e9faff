import type { BatchProgressReport, BatchReport, TaskResult } from '../../client/agent-batch';
import { pastable } from '../../workflows/contract/names';
import { isBlocked } from '../../workflows/contract/batch';
import { LIMITS } from '../../workflows/contract/limits';
import type { RunInput } from '../../workflows/contract/run';
import { describeBlocked, mergeBlocked, totalTokens, type Usage } from '../../workflows/contract/usage';
import { clip, oneLine } from '../../workflows/support/text';
import {
  cost,
  csv,
  describeCheck,
  describeReview,
  describeStart,
  doubtLines,
  linesOf,
  table,
  verdictOf,
} from '../render/results';

type Run = BatchReport['runs'][number];

const BAR_WIDTH = 20;

export const statusOf = (run: Run) => ((run as TaskResult).notStarted ? 'not started' : verdictOf(run));

export const publishedAt = ({ published }: Run) => published?.pullRequestUrl ?? published?.branch;

const placeOf = ({ workspace }: Partial<RunInput> = {}) =>
  workspace && ('repo' in workspace ? workspace.repo : workspace.dir);

function spend(usage: Usage, maxCostUsd?: number): string {
  if (maxCostUsd !== undefined) return `${cost({ costUsd: 0, ...usage })} of $${maxCostUsd}`;
  return usage.costUsd === undefined ? `${totalTokens(usage)} tokens` : cost(usage);
}

const listed = (counts: [string, number][]) =>
  counts.flatMap(([status, count]) => (count > 0 ? `${count} ${status}` : [])).join(', ');

/** Such as `[#####---------------] 5/20  $1.2000 of $200  4 completed, 1 failed, 3 running`. */
export function progressBar({ taskCount, started, counts, running, usage, maxCostUsd }: BatchProgressReport): string {
  const ended = started - running.length;
  const bar = '#'.repeat(Math.floor((BAR_WIDTH * ended) / taskCount)).padEnd(BAR_WIDTH, '-');
  const states = listed([...Object.entries(counts), ['running', running.length]]);
  return `[${bar}] ${ended}/${taskCount}  ${spend(usage, maxCostUsd)}  ${states}`.trimEnd();
}

export function renderBatch(report: BatchReport, tasks: RunInput[], link?: string): string {
  const { id, status, runs, usage, maxCostUsd, taskCount } = report;
  const isJudged = runs.some(({ check, inspection }) => check ?? inspection?.findings);
  const heading = ['RUN', 'STATUS', 'COST', 'PUBLISHED', ...(isJudged ? ['CHECK', 'REVIEW'] : []), 'WORKSPACE', 'TASK'];
  const rows = runs.map((run, index) => [
    ...[run.id, statusOf(run), cost(run.usage), oneLine(publishedAt(run) ?? '-', 200)],
    ...(isJudged ? [checkCell(run), describeReview(run) ?? '-'] : []),
    oneLine(placeOf(tasks[index])?.split(/[/:]/).slice(-2).join('/') ?? '-', 50),
    oneLine(tasks[index]?.task ?? '', 50),
  ]);
  const doubts = runs.flatMap((run) => doubtLines(run).map((doubt) => `${run.id}: ${doubt}`));
  const notes = linesOf(...runs.map(notesOn));
  const counts = new Map<string, number>();
  for (const run of runs) counts.set(statusOf(run), (counts.get(statusOf(run)) ?? 0) + 1);
  const gap = (name: 'unmeteredCalls' | 'unpricedCalls') => runs.reduce((sum, run) => sum + run[name], 0);
  const gaps = listed([
    ['calls with no usage', gap('unmeteredCalls')],
    ['calls with no known price', gap('unpricedCalls')],
  ]);
  const blocked = mergeBlocked(runs.map(({ blockedHosts }) => blockedHosts));
  const isCutShort = status === 'completed' && report.started < taskCount;
  const isUnfinished = status !== 'running' && runs.some((run) => run.status !== 'completed' && !isBlocked(run));
  return linesOf(
    doubts.length > 0 && `${linesOf(...doubts)}\n`,
    `${table([heading, ...rows])}\n`,
    notes && `${notes}\n`,
    `batch:   ${id}${status === 'completed' ? '' : ` (${status})`}`,
    `tasks:   ${listed([...counts, ['waiting', taskCount - runs.length]])}${isCutShort ? ', as the budget is spent' : ''}`,
    `spend:   ${spend(usage, maxCostUsd)}${gaps && ` (without ${gaps})`}`,
    blocked.length > 0 && `network: ${describeBlocked(blocked)}`,
    link && `UI:      ${link}`,
    isUnfinished &&
      `"cyberine batch --retry ${pastable(id)}" finishes the tasks that did not complete and are not blocked.`,
  );
}

function checkCell(run: Run): string {
  const commit = run.check && run.inspection?.checked?.slice(0, 7);
  return oneLine(`${commit ?? ''} ${describeCheck(run) ?? '-'}`, 50);
}

/** An error may end with a command, so it keeps its lines. The model's are indented, and cannot pass for ours. */
export function notesOn(run: Run): string {
  const { id, status, error, text, published } = run;
  const hasCause = error && (statusOf(run) !== 'not started' || status === 'failed');
  return linesOf(
    hasCause && `${id}: ${clip(error, 2 * LIMITS.errorText)}`,
    status === 'failed' && text && `${id}: Its last words: ${clip(text, LIMITS.errorText).replaceAll('\n', '\n  ')}`,
    published?.notice && `${id}: ${published.notice}`,
  );
}

/** The CSV has no row for the total, which a sum over the column would count again. */
export function batchAsCsv({ runs }: BatchReport, tasks: RunInput[]): string {
  const rows = runs.map((run, index) => [
    ...[run.id, isBlocked(run) ? 'blocked' : run.status, statusOf(run) === 'not started' ? 'no' : 'yes'],
    ...[run.usage.costUsd?.toFixed(6), totalTokens(run.usage), run.published?.branch, run.published?.pullRequestUrl],
    ...[placeOf(tasks[index]), oneLine(tasks[index]?.task ?? '', 200), run.error],
    ...[linesOf(...doubtLines(run)), describeCheck(run), run.check && run.inspection?.checked, describeStart(run)],
    ...[describeReview(run), run.published?.notice, run.status === 'failed' ? run.text : undefined],
  ]);
  const heading = 'id,status,started,costUsd,tokens,branch,pullRequestUrl,workspace,task,error';
  const ofVerdict = 'doubts,check,checkedCommit,checkAtStart,review,notice,lastWords';
  return csv([`${heading},${ofVerdict}`.split(','), ...rows]);
}
