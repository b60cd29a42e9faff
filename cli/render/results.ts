import { flatten, type RunReport } from '../../client/history/report';
import type { Message, SummaryMessage } from '../../workflows/contract/messages';
import { positionOf } from '../../workflows/contract/names';
import type { RunResult } from '../../workflows/contract/run';
import {
  addUsage,
  describeBlocked,
  emptyUsage,
  type Tally,
  totalTokens,
  type Usage,
} from '../../workflows/contract/usage';
import { oneLine } from '../../workflows/support/text';
import { table } from './terminal';

export const cost = (usage?: Pick<Usage, 'costUsd'>) =>
  usage?.costUsd === undefined ? '-' : `$${usage.costUsd.toFixed(4)}`;

const cacheShare = (usage: Usage) =>
  Math.floor((100 * usage.cacheReadTokens) / (totalTokens(usage) - usage.outputTokens));

/** The totals, and what they leave out. */
function totals({ usage, usageByModel = {}, unmeteredCalls, unpricedCalls }: Tally): string[] {
  const { inputTokens, outputTokens, cacheReadTokens, cacheWriteTokens } = usage;
  const parts = `${inputTokens} in, ${outputTokens} out, ${cacheReadTokens} cache read, ${cacheWriteTokens} cache write`;
  const dollars = usage.costUsd === undefined && unpricedCalls > 0 ? 'unknown' : cost({ costUsd: 0, ...usage });
  const models = Object.entries(usageByModel);
  return [
    `tokens:  ${totalTokens(usage)} (${parts})`,
    ...(cacheReadTokens + cacheWriteTokens > 0
      ? [`cache:   ${cacheShare(usage)}% of input tokens were cache reads`]
      : []),
    `cost:    ${dollars}${unpricedCalls > 0 ? ` (calls with no known price: ${unpricedCalls})` : ''}`,
    ...models.map(([model, spent]) => `model:   ${oneLine(model, 100)}  ${totalTokens(spent)} tokens  ${cost(spent)}`),
    ...(unmeteredCalls > 0
      ? [`unmetered calls: ${unmeteredCalls} (sent, but no usage came back; not in these totals)`]
      : []),
  ];
}

export function renderResult(result: Omit<RunResult, 'status'> & { status: string }, link?: string): string {
  const { id, text, status, error, checkpoint, checkpointSource, undelivered = [] } = result;
  const source = checkpointSource ? ` in ${checkpointSource.remote}; "cyberine diff ${id}" prints the patch` : '';
  return [
    ...(text ? [text, ''] : []),
    `status:  ${status}${error ? `. ${error}` : ''}`,
    `run:     ${id}`,
    ...totals(result),
    ...(checkpoint ? [`commit:  ${checkpoint}${source}`] : []),
    ...jobLines(result),
    ...undelivered.map((steering) => `steering that was never read: ${oneLine(steering, 100)}`),
    ...(link ? [`UI:      ${link}`] : []),
  ].join('\n');
}

function jobLines({
  output,
  check,
  published,
  notPublished,
  blockedHosts,
}: Partial<Omit<RunResult, 'status'>>): string[] {
  return [
    output !== undefined && `output:  ${JSON.stringify(output)}`,
    check && `check:   ${check.passed ? 'passed' : `failed\n${check.output}`}`,
    blockedHosts && `network: ${describeBlocked(blockedHosts)}`,
    published && `branch:  ${published.branch} at ${published.commit}`,
    published?.pullRequestUrl && `request: ${published.pullRequestUrl}`,
    notPublished,
  ].filter((line) => typeof line === 'string');
}

/** Each row has that agent's own tokens and cost, so the columns add up to the totals. */
export function renderTree(root: RunReport): string {
  const agents = flatten(root);
  const rows = agents.map((report) => {
    const { id, agent, status, rounds, task, historyMissing } = report;
    const { ownUsage } = report;
    const spent = historyMissing ? unlisted(report) : { tokens: totalTokens(ownUsage), costUsd: ownUsage.costUsd };
    const position = id === root.id ? '' : positionOf(id, root.id);
    const name = position ? `${'  '.repeat(position.split('/').length - 1)}${position.slice(1)}` : id;
    const about = `${historyMissing ? '(history expired) ' : ''}${oneLine(task ?? '', 60)}`;
    return [name, agent ?? '-', status, `${rounds}`, elapsed(report), `${spent.tokens}`, cost(spent), about];
  });
  const waiting = agents
    .flatMap(({ approvals }) => approvals)
    .map(({ id, toolName, input }) => `\nwaiting for approval: ${id}  ${toolName} ${JSON.stringify(input)}`);
  for (const { id, waiting: reason } of agents)
    if (reason) waiting.push(`\n${id} is waiting: ${oneLine(reason, 2000)}`);
  return table([['RUN', 'AGENT', 'STATUS', 'ROUNDS', 'TIME', 'TOKENS', 'COST', 'TASK'], ...rows]) + waiting.join('');
}

/** An agent's own spend, with that of the descendants who have no row because its history has expired. */
function unlisted({ usage, children }: RunReport) {
  const listed = children.reduce((sum, child) => addUsage(sum, child.usage), emptyUsage());
  return {
    tokens: totalTokens(usage) - totalTokens(listed),
    costUsd: usage.costUsd && Math.max(0, usage.costUsd - (listed.costUsd ?? 0)),
  };
}

function elapsed({ startedAt, endedAt }: Pick<RunReport, 'startedAt' | 'endedAt'>): string {
  if (!startedAt) return '-';
  const seconds = ((endedAt ? Date.parse(endedAt) : Date.now()) - Date.parse(startedAt)) / 1000;
  return seconds < 120 ? `${seconds.toFixed(1)}s` : `${Math.round(seconds / 60)}m`;
}

export function renderMessage(message: Message | SummaryMessage): string {
  switch (message.role) {
    case 'user':
      return `--- user (${message.origin})\n${message.content}`;
    case 'summary':
      return `--- summary of the earlier turns\n${message.content}`;
    case 'tool':
      return `--- ${message.isError ? 'error from' : 'result of'} ${message.toolName}\n${message.content}${'\n[An image.]'.repeat(message.images?.length ?? 0)}`;
    case 'assistant': {
      const calls = message.toolCalls.map((call) => `> ${call.name} ${call.arguments}`);
      return ['--- assistant', message.content, ...calls].filter(Boolean).join('\n');
    }
  }
}
