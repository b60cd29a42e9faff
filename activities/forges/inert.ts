import { stripVTControlCharacters } from 'node:util';

/** A zero-width space. It goes inside whatever a forge would act on. */
const BREAK = '\u200b';

const ISSUE_PATH = '(?:issues?|pulls?|merge_requests|discussions|work_items|epics)';
const CLOSING_WORD = /\b(?:clos|fix|resolv|implement|reopen)(?:e|es|ed|s|ing)?\b.*/gi;
/** Such as Jira's `WEB-1`. The names of some standards have the same form. */
const TRACKER_KEY = /\b(?!(?:UTF|UCS|SHA|AES|CRC|ISO|RFC|PEP|CWE)\b)[A-Z][A-Z\d_]{1,20}\\?-(?=\d+\b(?![-.]\d))/g;

/** Code does not hide these: GitLab reads a body as plain text, and a squash merge copies it into a commit message. */
const ACTIVE_EVEN_IN_CODE = [
  /(?:[#!]|(?<!\d>)&)(?=\d+(?![\da-z]))/gi,
  /(?<![a-z])g[hl]\\?-(?=\d)/gi,
  new RegExp(`\\b${ISSUE_PATH}/(?=\\d)`, 'gi'),
  // An address that leads to an issue, or that is spelled so that it may.
  new RegExp(`:(?=//\\S{0,2000}?(?:/${ISSUE_PATH}/|%[3-7]|%2f|\\\\))`, 'gi'),
  /\[(?=(?:issue|work_item|epic):)/gi,
  // Slash commands.
  /^[ \t]*(?=\/\w+(?!\S))/gm,
  // What a commit message can ask for: to credit a person, and to skip the checks.
  /^[\w-]+-by(?=[ \t]*:)|^skip(?=-checks)/gim,
  /\[(?=(?:skip|no)[ _-](?:ci|actions)\]|(?:ci|actions)[ _-]skip\])/gi,
];

const ACTIVE_IN_PROSE = [
  // A mention starts a word, or follows an address, which a forge may end just before it.
  /(?<=^|[^a-z\d]|(?:@|:\/\/|www\.)\S*?)@(?=[\w\\*~[&.-])/gi,
  // An entity can spell anything.
  /&(?=#|\w+;)/g,
];

const ACTIVE_IN_MARKDOWN = [
  // Images load unasked.
  /!(?=\[)/g,
  // A relative link can lead to an issue.
  /\](?=:|\((?!https?:\/\/))/g,
  // An alert, or a heading in the words of a verdict, would pass for ours.
  /\[(?=!)|^[ >]*(?=#+ .*\bcheck pass)|The check(?= passed)/gim,
];

/** HTML can hide text or close a fold, and a block that is left open would turn the next code block inside out. */
const LAYOUT = [/<(?=[/!?]|[a-z][a-z\d-]*(?![^\s/>]))/gi, /^[ \t\d>*+.):-]*(?=```|~~~|\$\$|\\\[)|^ *(?=>>>)/gm];
/** The markers and folds of a body are found in its source, where code is text like any other. */
const MARKERS = /<(?=!-- cyberine|\/?(?:details|summary))/gi;

const FENCED = /^( *)(`{3,}(?=[^`\n]*$)|~{3,})(.*)\n([^]*?)(?:^ *\2[`~]* *$|(?![^]))/gm;
const CODE_SPAN = /((?<!`)`[^`|\n]+`(?!`))/g;
/** In a paragraph that has one of these outside its code spans, forges may disagree on where those end. */
const BLURS_SPANS = /[`\\${]|\]\(|:\/\/|www\./i;

/** Has one kind of line end, and nothing that steers a terminal or reorders text. */
export function printable(text: string): string {
  return stripVTControlCharacters(text.toWellFormed())
    .replace(/\r\n|[\r\v\f\u0085\u2028\u2029]/g, '\n')
    .replace(/(?![\n\t])[\p{Cc}\p{Bidi_Control}\ufeff]/gu, '');
}

/** Reads the same, but mentions nobody, refers to no issue and runs no command. Cut a text before this, not after. */
export const inert = (text: string) => breakAfter(ACTIVE_IN_PROSE, inertCode(text));

/** The model's Markdown, for a quote in a body. Its code names no language, since a forge draws some as pictures. */
export function inertMarkdown(text: string): string {
  const prose = (part: string) => breakAfter([...ACTIVE_IN_PROSE, ...ACTIVE_IN_MARKDOWN], part);
  return contained(inertCode(text), prose, 'text');
}

/** A person's Markdown, for a quote in a body. It acts as it was typed, but cannot reach beyond the quote. */
export const containedMarkdown = (text: string) => contained(printable(text), (part) => part);

export const inertCodeBlock = (text: string) => codeBlock(breakAfter([MARKERS], inertCode(text)), 'text');

/** It is safe only on a line whose other text is ours. */
export const inertCodeSpan = (text: string) =>
  `\`${breakAfter([MARKERS], inertCode(text)).replaceAll('\n', ' ').replaceAll('`', "'")}\``;

export const withoutCode = (markdown: string) => markdown.replace(FENCED, '').replace(CODE_SPAN, '');

function inertCode(text: string): string {
  return breakAfter(ACTIVE_EVEN_IN_CODE, printable(text)).replace(CLOSING_WORD, (it) => breakAfter([TRACKER_KEY], it));
}

/** Only what every forge takes for code is spared `prose`. Code blocks are written anew, at the margin, to be sure. */
function contained(markdown: string, prose: (text: string) => string, language?: string): string {
  const paragraph = (text: string) =>
    (BLURS_SPANS.test(text.replace(CODE_SPAN, '')) ? [text] : text.split(CODE_SPAN))
      .map((part, at) => (at % 2 === 1 ? part : breakAfter(LAYOUT, prose(part))))
      .join('');
  const paragraphs = (text: string) => text.split('\n\n').map(paragraph).join('\n\n');
  let [written, end] = ['', 0];
  for (const { 0: whole, 1: indent = '', 3: info = '', 4: code = '', index } of markdown.matchAll(FENCED)) {
    const lines = code.replace(/\n$/, '').replace(new RegExp(`^ {0,${indent.length}}`, 'gm'), '');
    written += paragraphs(markdown.slice(end, index)) + codeBlock(lines, language ?? info.replaceAll('`', ''));
    end = index + whole.length;
  }
  return breakAfter([MARKERS], written + paragraphs(markdown.slice(end)));
}

/** No line of the text can end the block. */
function codeBlock(text: string, language: string): string {
  return `\`\`\`${language}\n${breakAfter([/`(?=``)/g], text)}\n\`\`\``;
}

/** A break goes after each match. */
function breakAfter(patterns: RegExp[], text: string): string {
  return patterns.reduce((rest, pattern) => rest.replace(pattern, `$&${BREAK}`), text);
}
