import type { CostReport, CostTotal } from '../../client/history/costs';
import { checkedFilter } from '../../client/history/listing';
import { flatten } from '../../client/history/report';
import { labelPairs } from '../../workflows/contract/run';
import { totalTokens } from '../../workflows/contract/usage';
import { oneLine } from '../../workflows/support/text';
import { findBatch, showBatch, watchBatch } from '../batch/follow';
import type { Flags } from '../flags';
import { follow } from '../follow';
import { forReader } from '../for-reader';
import { cost, csv, renderMessage, renderResult, renderTree, table } from '../render/results';
import { connect, uiLink } from '../settings';
import { asUsage, exitCodeOf, print, printAnswer, printJson } from '../terminal';

export async function show(flags: Flags, id = ''): Promise<void> {
  const context = await connect(flags);
  const batch = await findBatch(context, id);
  if (batch) return showBatch(context, batch);
  const run = context.runs.attach(id);
  const report = (await forReader(context, id))(await run.report());
  const transcript = flags.transcript ? await run.transcript() : undefined;
  if (flags.json) return printJson({ ...report, transcript });
  for (const message of transcript ?? []) print(`${renderMessage(message)}\n`);
  const child = flatten(report)[1];
  if (transcript && child) print(`A subagent has its own conversation: cyberine show ${child.id} --transcript\n`);
  print(renderResult(report, uiLink(context, id), renderTree(report)));
  if (report.labels) print(`labels:  ${labelPairs(report.labels).join(', ')}`);
  if (flatten(report).some(({ wasReset }) => wasReset)) {
    print('These totals leave out what a Reset took back. See "cyberine costs".');
  }
}

export async function watch(flags: Flags, id = ''): Promise<number> {
  const context = await connect(flags);
  const batch = await findBatch(context, id);
  if (batch) return watchBatch(context, batch);
  const run = context.runs.attach(id);
  if (flags.json) for await (const event of run.events()) printJson(event);
  else await follow(context, run, process.stdout, false);
  const result = (await forReader(context, id))(await run.result());
  if (!flags.json) print(`\n${renderResult(result, uiLink(context, id))}`);
  return exitCodeOf(result.status === 'completed');
}

const filterOf = ({ label: labels, status, agent, since, until }: Flags) =>
  asUsage(() => checkedFilter({ labels, status, agent, since, until }));

export async function list(flags: Flags): Promise<void> {
  const filter = await filterOf(flags);
  const runs = await (await connect(flags)).runs.list({ ...filter, limit: flags.limit, shortTasks: !flags.json });
  const hasLabels = runs.some(({ labels }) => labels);
  const rows = runs.map(({ id, agent, status, blocked, startedAt, usage, task, labels }) => [
    ...[id, agent, blocked ? 'blocked' : status, startedAt.replace(/\.\d+/, '')],
    ...[usage ? `${totalTokens(usage)}` : '-', cost(usage)],
    ...(hasLabels ? [oneLine(labelPairs(labels).join(', '), 40) || '-'] : []),
    oneLine(task, 60),
  ]);
  const heading = ['RUN', 'AGENT', 'STATUS', 'STARTED', 'TOKENS', 'COST', ...(hasLabels ? ['LABELS'] : []), 'TASK'];
  const such = Object.values(filter).some(Boolean) ? 'such ' : '';
  if (flags.json) printJson(runs);
  else if (runs.length === 0) print(`There are no ${such}runs on the task queue "${flags.taskQueue}".`);
  else print(table([heading, ...rows]));
}

export async function costs(flags: Flags): Promise<void> {
  const filter = await filterOf(flags);
  const report = await (await connect(flags)).runs.costs({ ...filter, by: flags.by });
  printAnswer(flags, report, flags.csv ? costsAsCsv(report) : costsAsTable(report));
}

function costsAsTable({ by, groups, total }: CostReport): string {
  const row = (name: string, { runs, usage }: CostTotal) => [name, `${runs}`, `${totalTokens(usage)}`, cost(usage)];
  const rows = groups.map((group) => row(group.key ?? (by === 'model' ? '(unknown)' : '(none)'), group));
  const gaps: [number, string][] = [
    [total.unpricedCalls, 'Calls with no known price, in the tokens but not in the cost'],
    [total.unmeteredCalls, 'Calls that were sent but brought no usage, in no total'],
    [total.incompleteRuns, 'Runs that spent more before a Reset than is counted here'],
  ];
  return [
    table([[by.toUpperCase(), 'RUNS', 'TOKENS', 'COST'], ...rows, row('total', total)]),
    ...gaps.flatMap(([count, gap]) => (count > 0 ? `${gap}: ${count}` : [])),
  ].join('\n');
}

/** The CSV has no row for the total, which a sum over the column would count again. */
export function costsAsCsv({ by, groups }: CostReport): string {
  const tokens = ['inputTokens', 'outputTokens', 'cacheReadTokens', 'cacheWriteTokens'] as const;
  const gaps = ['unpricedCalls', 'unmeteredCalls', 'incompleteRuns'] as const;
  const rows = groups.map((group) => [
    ...[group.key ?? '', group.runs, ...tokens.map((name) => group.usage[name])],
    ...[group.usage.costUsd?.toFixed(6), ...gaps.map((name) => group[name])],
  ]);
  const heading = [by, 'runs', ...tokens, 'costUsd', ...gaps];
  return csv([heading, ...rows]);
}
