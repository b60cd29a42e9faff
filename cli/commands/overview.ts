import type { CostReport, CostTotal } from '../../client/history/costs';
import { checkedFilter } from '../../client/history/listing';
import { labelPairs } from '../../workflows/contract/run';
import { totalTokens } from '../../workflows/contract/usage';
import { oneLine } from '../../workflows/support/text';
import { asUsage, EXIT } from '../exit';
import type { Flags } from '../flags';
import { checkFormat, csv } from '../render/csv';
import { cost } from '../render/results';
import { print, printJson, table } from '../render/terminal';
import { connect } from '../settings';

const filterOf = ({ label: labels, status, agent, since, until }: Flags) =>
  asUsage(() => checkedFilter({ labels, status, agent, since, until }));

export async function list(flags: Flags): Promise<number> {
  const filter = await filterOf(flags);
  const runs = await (await connect(flags)).runs.list({ ...filter, limit: flags.limit, shortTasks: !flags.json });
  const hasLabels = runs.some(({ labels }) => labels);
  const rows = runs.map(({ id, agent, status, startedAt, usage, task, labels }) => [
    ...[id, agent, status, startedAt.replace(/\.\d+/, ''), usage ? `${totalTokens(usage)}` : '-', cost(usage)],
    ...(hasLabels ? [oneLine(labelPairs(labels).join(', '), 40) || '-'] : []),
    oneLine(task, 60),
  ]);
  const heading = ['RUN', 'AGENT', 'STATUS', 'STARTED', 'TOKENS', 'COST', ...(hasLabels ? ['LABELS'] : []), 'TASK'];
  const such = Object.values(filter).some(Boolean) ? 'such ' : '';
  if (flags.json) printJson(runs);
  else if (runs.length === 0) print(`There are no ${such}runs on the task queue "${flags.taskQueue}".`);
  else print(table([heading, ...rows]));
  return EXIT.ok;
}

export async function costs(flags: Flags): Promise<number> {
  checkFormat(flags);
  const filter = await filterOf(flags);
  const report = await (await connect(flags)).runs.costs({ ...filter, by: flags.by });
  if (flags.json) printJson(report);
  else print(flags.csv ? costsAsCsv(report) : costsAsTable(report));
  return EXIT.ok;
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

/** No row for the total, which a sum over the column would count again. */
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
