import { INPUT_TOKENS_PER_CALL } from './audit';
import { APIS } from './provider';

export const count = (list, test) => list.filter(test).length;

const figuresOfRun = ({ report, children, calls, moved, edits, commands, branches, pullRequests, book }) => ({
  completed: Number(report.status === 'completed'),
  ofNewAgents: Number(report.agent.includes('release')),
  subagents: children.length,
  isolated: count(children, ({ isolated }) => isolated),
  runsMoved: Number(moved),
  checksPassed: Number(report.check?.passed === true),
  editsKept: edits.length,
  unknownOutcomes: count(calls, ({ outcome }) => outcome === 'unknown'),
  commandsRun: commands.length,
  backgroundProcesses: count(calls, ({ input, outcome }) => input.background && outcome === 'ok'),
  branches: branches.length,
  pullRequests: pullRequests.length,
  providerCalls: book.received,
  providerFaults: book.faults,
  ...Object.fromEntries(APIS.map((name) => [`${name}Answers`, count(book.answers, ({ api }) => api === name)])),
  fallbackAnswers: count(book.answers, ({ model }) => model === 'fallback'),
  meteredCalls: report.usage.inputTokens / INPUT_TOKENS_PER_CALL,
  unmeteredCalls: report.unmeteredCalls,
});

/** Sums over the evidence of all runs. They show how much the audits had to look at. */
export const figuresOf = (runs) => sumOf(runs.map(figuresOfRun));

export function sumOf(figures) {
  const sums = {};
  for (const [name, value] of figures.flatMap(Object.entries)) sums[name] = (sums[name] ?? 0) + value;
  return sums;
}
