import { describeBlocked, totalTokens, type Usage } from '../../workflows/contract/usage';
import { clip, oneLine } from '../../workflows/support/text';
import { inert, inertCodeBlock, inertMarkdown, printable } from './inert';

/** Quoting and breaks can double a text. A body must then still fit GitHub's 65,536 characters, and a title 245. */
const MAX = {
  report: 20_000,
  command: 1000,
  output: 6000,
  hosts: 3000,
  runId: 300,
  title: 120,
  subject: 72,
  message: 8000,
};
const UNTITLED = 'Apply the changes of a coding agent';

export interface RunSummary {
  /** The agent's last message. */
  report: string;
  check?: { command: string; passed: boolean; output: string };
  usage: Usage;
  runId: string;
  blockedHosts?: string[];
}

export function pullRequestBody({ report, check, usage, runId, blockedHosts }: RunSummary): string {
  const cost = usage.costUsd === undefined ? 'price unknown' : `$${usage.costUsd.toFixed(4)}`;
  const run = inertMarkdown(oneLine(runId, MAX.runId).replaceAll('`', "'"));
  return [
    "### The agent's report",
    quoted(shortened(report, MAX.report) || 'It gave none.'),
    ...(check ? describeCheck(check) : ['No check was run.']),
    ...(blockedHosts ? ['### Refused hosts', inertCodeBlock(shortened(describeBlocked(blockedHosts), MAX.hosts))] : []),
    `Run \`${run}\`: ${totalTokens(usage).toLocaleString('en-US')} tokens, ${cost}.`,
  ].join('\n\n');
}

/** The first line of a task or of the model's text. */
export function pullRequestTitle(text: string): string {
  return inert(oneLine(firstLine(text), MAX.title));
}

/** The first line is the subject. One that is too long for that stands whole in the body. */
export function commitMessage(text: string): string {
  const whole = shortened(text, MAX.message);
  const subject = oneLine(firstLine(whole), MAX.subject);
  const isCut = subject !== oneLine(firstLine(whole), Infinity);
  const body = isCut ? whole : whole.replace(/^.*\n*/, '');
  return inert(`${subject}\n\n${body}`.trimEnd());
}

function describeCheck({ command, passed, output }: NonNullable<RunSummary['check']>): string[] {
  return [
    `### The check ${passed ? 'passed' : 'failed'}`,
    inertCodeBlock(`$ ${shortened(command, MAX.command)}\n${shortened(output, MAX.output)}`.trimEnd()),
  ];
}

/** A quote sets the model's words apart from ours, and ends any block that they leave open. */
function quoted(markdown: string): string {
  return inertMarkdown(markdown)
    .split('\n')
    .map((line) => (line ? `> ${line}` : '>'))
    .join('\n');
}

function shortened(text: string, limit: number): string {
  return clip(printable(text).trim(), limit);
}

function firstLine(text: string): string {
  const [line = ''] = printable(text).trim().split('\n', 1);
  return line.replace(/^#+\s+/, '') || UNTITLED;
}
