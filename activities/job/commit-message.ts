import type { Work } from '../../workflows/contract/job';
import { head, oneLine } from '../../workflows/support/text';
import { inert, printable } from '../forges/inert';
import { scrub } from '../support/secrets';
import { NOBODY } from '../workspaces/git/objects';

const WIDTH = 72;
const MAX = { bodyCharacters: 700, paragraphLines: 6, references: 20 };
const PARAGRAPH_END = /\s*\n\s*\n/;
const LIST_ITEM = /^[-*] /;
/** Only a line that holds nothing but as long a fence ends a block, so a log may have shorter ones. */
export const FENCED = /^ *(`{3,}(?!.*`)|~{3,})[^]*?(^ *\1[`~]*[ \r]*$|(?![^]))/gm;
/** What a forge acts on, and what people search a log for. */
const REFERENCE =
  /\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?|refs?|see):? ([\w./-]*#\d+|https?:\S+\/\d+)\b|\b(?:CVE|GHSA)(?:-\w+)+/gi;

/**
 * For the commit of what the model left uncommitted, which changes `paths`. It comes from the first task that is not
 * published yet. If the model has committed most of the work itself, the subject names only the files.
 */
export function leftoverMessage(work: Work, paths: string[], isLesserPart: boolean): string {
  const tasks = tasksOf(work);
  const [first = '', ...rest] = (tasks[0] ?? '').split('\n');
  const title = oneLine(first.replace(/^#+\s+|:\s*$/g, ''), Infinity);
  const named = `Update ${printable(paths.join(', '))}`.replaceAll('\n', ' ');
  const files = named.length <= WIDTH ? inert(named) : `Update ${paths.length} file${paths.length > 1 ? 's' : ''}`;
  const subject = title && !isLesserPart ? subjectOf(title) : files;
  const body = [subject === title ? '' : title, ...proseOf(first, rest.join('\n'))].filter(Boolean).join('\n\n');
  const text = `${subject}\n\n${wrapped(cut(body, MAX.bodyCharacters))}`.trim();
  const said = new Set(text.match(REFERENCE));
  const missing = [...referencesOf(tasks).keys()].filter((reference) => !said.has(reference));
  return `${text}\n\n${missing.slice(0, MAX.references).join('\n')}`.trim();
}

/** A message of the model's, such that no forge acts on it, but for its own sign-off and the references of the tasks. */
export function defusedMessage(work: Work, message: string, { name, email } = NOBODY): string {
  const allowed = new Set(referencesOf(tasksOf(work)).values());
  const signOff = `Signed-off-by: ${name} <${email}>`;
  const defused = inert(message).replaceAll(inert(signOff), () => signOff);
  return defused.replace(/[\w#:./\u200b-]+/g, (word) =>
    allowed.has(undefused(word).replace(/[.:]+$/, '')) ? undefused(word) : word,
  );
}

/** The same for a text before and after it was defused. */
export const undefused = (text: string) => printable(text).replaceAll('\u200b', '');

function tasksOf({ earlierTasks = [], task }: Work): string[] {
  const tasks = [...earlierTasks.filter(({ published }) => !published).map((earlier) => earlier.task), task];
  return tasks.map((text) => scrub(printable(text)).replace(FENCED, '').trim()).filter(Boolean);
}

/** What each reference refers to, by its words. One in the middle of a long block may be a pasted log's, and is left out. */
function referencesOf(tasks: string[]): Map<string, string> {
  const blocks = tasks.flatMap((task) => task.split(PARAGRAPH_END)).map((block) => block.split('\n'));
  const isOwn = (row: string, at: number, { length }: string[]) =>
    length <= MAX.paragraphLines || at === 0 || at === length - 1 || row.search(REFERENCE) === 0 || LIST_ITEM.test(row);
  const text = blocks.flatMap((rows) => rows.filter(isOwn)).join('\n');
  return new Map([...text.matchAll(REFERENCE)].map(([words, target = words]) => [words, target]));
}

function subjectOf(title: string): string {
  const sentence = /^.{20,}?[.!?](?= \p{Lu})/u.exec(head(title, WIDTH + 2))?.[0];
  return title.length <= WIDTH ? title : (sentence ?? cut(title, WIDTH));
}

/** The paragraphs before the first that may be pasted output: one that a colon announces, or that is no short prose. */
function proseOf(first: string, rest: string): string[] {
  const paragraphs = rest.replace(/^\s*\n/, '').split(PARAGRAPH_END);
  const end = paragraphs.findIndex((text, at) => {
    const rows = text.split('\n');
    const isList = rows.every((row) => LIST_ITEM.test(row));
    const isProse =
      /^[\p{Lu}\p{Lo}](.|\n(?!\s))*[.!?。]$/u.test(text) || (rows.length === 1 && at === paragraphs.length - 1);
    const isAnnounced = /: *$/m.test(`${paragraphs[at - 1] ?? first}\n${text}`);
    return rows.length > MAX.paragraphLines || !(isList || (isProse && !isAnnounced));
  });
  return paragraphs.slice(0, end < 0 ? undefined : end).map((text) => text.replace(/\n(?![-*] )/g, ' '));
}

/** It cuts between words, since a part of `#34` would name another issue. */
function cut(text: string, limit: number): string {
  return text.length <= limit ? text : `${head(text, limit).replace(/\s+\S*$|.$/u, '')}…`;
}

/** No line starts with `#`, which a rebase would take for a comment. */
const wrapped = (text: string) => text.replace(new RegExp(`(?=.{${WIDTH + 1}})(.{1,${WIDTH}}) (?!#)`, 'g'), '$1\n');
