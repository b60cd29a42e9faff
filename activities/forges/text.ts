import { pastable } from '../../workflows/contract/names';
import { doubtsOf, type FinishedWork } from '../../workflows/contract/job';
import type { Inspection } from '../../workflows/contract/run';
import { describeBlocked, totalTokens } from '../../workflows/contract/usage';
import { clip, head, oneLine } from '../../workflows/support/text';
import { containedMarkdown, inertCodeBlock, inertCodeSpan, inertMarkdown, printable, withoutCode } from './inert';

/** The room of each part as it is written. With a template, all of them together fit GitHub's 65,536 characters. */
const ROOM = { report: 19_000, task: 6000, otherTasks: 3000, doubts: 4000, output: 6000, list: 3000, closing: 1500 };
/** A longer text shows only this much, above a fold that holds all of it. */
const UNFOLDED = { report: { lines: 40, length: 2000 }, other: { lines: 8, length: 800 } };
const MAX = { title: 120, name: 200, namedFiles: 5 };
const CLOSING =
  /\b(?:clos|fix|resolv|implement)(?:e|es|ed|ing|s)?:? +(?:issues? +)?(?:[\w./-]*#\d+|https?:\S+\/\d+)\b/gi;

type Work = Omit<FinishedWork, 'key' | 'base' | 'checkpoint'>;

/** The state of the work, gravest first. `runUrl` leads to the run in the Temporal UI. */
export function pullRequestBody(work: Work, runUrl?: string): string {
  const { check, inspection, report, blockedHosts } = work;
  const atStart = inspection?.checkAtStart;
  const files =
    inspection?.changes.map((it) => `${it.kind.padEnd(8)} ${oneLine(it.path, MAX.name)}${linesOf([it])}`) ?? [];
  const unlisted = (inspection?.changedFiles ?? 0) - files.length;
  return [
    `## ${verdictOf(work)}`,
    describeDoubts(work),
    factsOf(work, runUrl),
    ...describeTasks(work),
    "### The agent's report",
    shown(report.trim() || 'It gave none.', 'The whole report', ROOM.report, quoteModel, UNFOLDED.report),
    files.length > MAX.namedFiles &&
      listing('The files changed', files.join('\n') + (unlisted ? `\nand ${unlisted} more` : '')),
    check && listing("The check's output", `$ ${check.command}\n${check.output}`, ROOM.output),
    atStart && !atStart.passed && listing("The check's output on the starting commit", atStart.output),
    blockedHosts && listing('Hosts that the sandbox refused', describeBlocked(blockedHosts)),
  ]
    .filter(Boolean)
    .join('\n\n');
}

/** The first line of the first task, as it was typed. */
export function pullRequestTitle(work: Pick<Work, 'task' | 'earlierTasks'>): string {
  const [line = 'Apply the changes of a coding agent'] = tasksOf(work)[0]?.split('\n', 1) ?? [];
  return startOf(oneLine(line.replace(/^#+\s+/, ''), Infinity), MAX.title);
}

function verdictOf(work: Work): string {
  const { check, inspection, unfinished } = work;
  if (!check) return unfinished ? '⚠️ The work is not finished, and not checked' : '⚠️ No check was run';
  if (!check.passed) return '❌ The check failed';
  if (check.reliesOn) return `⚠️ The check relies on the agent's changes to ${named(check.reliesOn)}`;
  if (!inspection?.checked) return "⚠️ The check passed, but only in the agent's own checkout";
  if (inspection.checked !== inspection.commit) return '⚠️ The check ran on another commit than this one';
  if (inspection.findings?.length) return '⚠️ The check passed, but the review did not approve';
  return describeDoubts(work) ? '⚠️ The check passed, with doubts' : '✅ The check passed';
}

function describeDoubts({ check, inspection, unfinished }: Work): string {
  const doubts = doubtsOf({
    check: check && { ...check, reliesOn: check.reliesOn && [named(check.reliesOn)] },
    inspection: inspection && { ...inspection, checkFiles: inspection.checkFiles && [named(inspection.checkFiles)] },
  });
  // Each line starts with our word, so the model's text in it cannot open a block.
  const list = doubts
    .concat(unfinished ?? [])
    .map((doubt) => `**Doubt:** ${oneLine(printable(doubt), Infinity)}`)
    .join('\n\n');
  return list && shown(list, 'All the doubts', ROOM.doubts, inertMarkdown);
}

function factsOf({ check, inspection, usage, runId }: Work, runUrl?: string): string {
  const { commit, checked, checkAtStart, findings, changes = [], changedFiles = 0 } = inspection ?? {};
  const place = checked
    ? `a new checkout of ${checked}${checked === commit ? '' : `, which is **not** the published ${commit}`}`
    : "the agent's own checkout, with its ignored files";
  const atStart = checkAtStart ? ` On the starting commit it ${checkAtStart.passed ? 'passes' : 'fails'}.` : '';
  const paths = changes.map(({ path, kind }) => code(path) + (kind === 'modified' ? '' : ` (${kind})`));
  const cost = usage.costUsd === undefined ? 'price unknown' : `$${usage.costUsd.toFixed(4)}`;
  // The id is the user's word, and one such as `gh-12` could not be pasted if it were defused.
  const show = containedMarkdown(`\`cyberine show ${oneLine(pastable(runId), MAX.name).replaceAll('`', "'")}\``);
  return [
    check && `**Check:** ${code(check.command)} ran in ${place}.${atStart}`,
    `**Review:** ${findings ? `a second agent ${findings.length > 0 ? 'did not approve' : 'approved'}` : 'none'}.`,
    changedFiles > 0 &&
      `**${changedFiles} ${changedFiles > 1 ? 'files' : 'file'} changed:** ${firstOf(paths, changedFiles)}.${changes.length < changedFiles ? '' : linesOf(changes)}`,
    `**Cost of this run:** ${cost}, ${totalTokens(usage).toLocaleString('en-US')} tokens. See ${runUrl ? `[the run](<${runUrl}>), or ` : ''}${show}.`,
  ]
    .flatMap((fact) => (fact ? `- ${fact}` : []))
    .join('\n');
}

function describeTasks(work: Work): (string | undefined)[] {
  const tasks = tasksOf(work);
  const [first, ...later] = tasks;
  const last = later.pop();
  const asker = work.askedBy ? `, from ${code(work.askedBy)}` : '';
  const written = [
    `### The task${last ? '' : asker}`,
    shown(first ?? 'Nothing was written.', 'The whole task', ROOM.task, quoteUser),
    later.length > 0
      ? fold('The follow-ups in between', fitted(later.join('\n\n---\n\n'), ROOM.otherTasks, quoteUser))
      : undefined,
    last && `### The latest follow-up${asker}`,
    last && shown(last, 'The whole follow-up', ROOM.otherTasks, quoteUser),
  ];
  // What closes an issue must be in the body, even if that part of its task was cut.
  const closing = (texts: (string | undefined)[]) =>
    texts.flatMap((text) => withoutCode(text ?? '').match(CLOSING) ?? []);
  const kept = closing(written);
  const lost = [...new Set(closing(tasks))].filter((words) => !kept.includes(words));
  return [...written, containedMarkdown(startOf(lost.join(', '), ROOM.closing))];
}

function tasksOf({ earlierTasks = [], task }: Pick<Work, 'task' | 'earlierTasks'>): string[] {
  return [...earlierTasks.map((earlier) => earlier.task), task].map((text) => printable(text).trim()).filter(Boolean);
}

type Writer = (text: string) => string;

function shown(text: string, label: string, room: number, write: Writer, { lines, length } = UNFOLDED.other): string {
  const whole = fitted(text, room, write);
  if (text.length <= length && text.split('\n').length <= lines) return whole;
  return `${fitted(text.split('\n', lines).join('\n'), length, write)}\n\n${fold(label, whole)}`;
}

const fitted = (text: string, room: number, write: Writer) => within(room, (limit) => write(startOf(text, limit)));

/** A quote sets the words of others apart from ours, and ends any block that they leave open. */
const quote = (markdown: string) => markdown.replace(/^/gm, '> ').replace(/^> $/gm, '>');
const quoteModel = (text: string) => quote(inertMarkdown(text));
const quoteUser = (text: string) => quote(containedMarkdown(text));

function listing(label: string, text: string, room = ROOM.list): string {
  return fold(
    label,
    within(room, (limit) => inertCodeBlock(clip(printable(text).trim(), limit))),
  );
}

/** Quoting and defusing lengthen a text, so it is cut shorter until what is written of it fits. */
function within(room: number, write: (limit: number) => string): string {
  for (let limit = room; ; limit = Math.floor(limit * 0.9)) {
    const written = write(limit);
    if (written.length <= room) return written;
  }
}

/** It cuts no number, since a part of `#34` would name another issue. */
function startOf(text: string, limit: number): string {
  return text.length <= limit ? text : `${head(text, limit).replace(/\s+\S{0,80}$|\d{1,20}$/, '')}…`;
}

function firstOf(names: string[], count = names.length): string {
  return (
    names.slice(0, MAX.namedFiles).join(', ') + (count > MAX.namedFiles ? ` and ${count - MAX.namedFiles} more` : '')
  );
}

function linesOf(changes: Inspection['changes']): string {
  const sum = (side: 'added' | 'removed') => changes.reduce((total, change) => total + (change[side] ?? 0), 0);
  return changes.some(({ added }) => added !== undefined) ? ` +${sum('added')} −${sum('removed')}` : '';
}

const named = (paths: string[]) => firstOf(paths.map(code));
const fold = (label: string, content: string) => `<details><summary>${label}</summary>\n\n${content}\n\n</details>`;
const code = (text: string) => inertCodeSpan(oneLine(printable(text), MAX.name) || ' ');
