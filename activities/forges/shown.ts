// A text becomes one HTML document, in which its own HTML stays HTML and its Markdown is escaped. What an HTML parser
// finds visible in that document is the Markdown as it was typed, less all that a forge's page hides.
import { Parser } from 'htmlparser2';
import MarkdownIt from 'markdown-it';
import { printable } from './inert';

const markdownIt = Object.assign(new MarkdownIt({ html: true }), {
  validateLink: () => true,
  normalizeLink: (address: string) => address.replace(/\s/g, '%20'),
});
const { escapeHtml } = markdownIt.utils;
type Definitions = Parameters<typeof markdownIt.parse>[1] & object;

/** The group holds what needs invisible characters: an emoji, and a letter of a script that is written with joiners. */
const INVISIBLE = new RegExp(
  '((?=\\p{Emoji}[\\p{DI}\\p{EMod}])\\p{RGI_Emoji}|(?=.[\\u200c\\u200d])[[\\p{L}\\p{M}]--[\\p{sc=Latin}\\p{DI}]][\\u200c\\u200d])|[\\p{DI}\\ufff9-\\ufffb]',
  'gv',
);
const HIDDEN_ELEMENT = /^(script|style|template|title|no(script|embed|frames)|iframe|object|svg|math|video|audio|rp)$/;
const LINE_ELEMENT = /^(br|p|div|li|tr|h\d|pre|summary)$/;
const ONLY_MARKUP = /^[\s\d>|:=*+_.)#-]*$/;

/** A title is no Markdown, so only its characters can be hidden. */
export const titleAsShown = (title: string) => printable(title).replace(INVISIBLE, '$1');

/** A person's Markdown as the forge shows it, without all that a reader would not see. */
export function asShown(markdown: string): string {
  let [shown, hiddenDepth] = ['', 0];
  const parser = new Parser({
    onopentag(name, { hidden, style = '', href, src }) {
      const hides = hidden !== undefined || /display|visibility|opacity|font-size/i.test(style);
      if (hiddenDepth > 0 || hides || HIDDEN_ELEMENT.test(name)) hiddenDepth++;
      else if (/^(https?:)?\/\S+$/.test(href ?? src ?? '')) shown += `<${href ?? src}> `;
      else if (/\S$/.test(shown.slice(-1))) shown += LINE_ELEMENT.test(name) ? '\n' : /^t[dh]$/.test(name) ? ' ' : '';
    },
    onclosetag: () => (hiddenDepth = Math.max(0, hiddenDepth - 1)),
    ontext: (text) => (shown += hiddenDepth > 0 ? '' : text),
  });
  parser.end(documentOf(markdown.replace(/\r\n?/g, '\n')));
  return titleAsShown(shown);
}

function documentOf(source: string): string {
  const definitions = {};
  const tokens = markdownIt.parse(source, definitions);
  const lines = source.split('\n');
  // A line that no block below claims, such as a link's definition, is not shown.
  const parts = lines.map((line) => (ONLY_MARKUP.test(line) ? `${escapeHtml(line)}\n` : ''));
  const isUnused = (footnote: string) => !source.replaceAll(`${footnote}:`, '').includes(footnote);
  let isInUnusedFootnote = false;
  for (const [at, { type, map, content, info }] of tokens.entries()) {
    if (!map || !/^(inline|html_block|fence|code_block|tr_open)$/.test(type)) continue;
    if (/^t[dh]_open$/.test(tokens[at - 1]?.type ?? '') || (isInUnusedFootnote &&= type === 'code_block')) continue;
    const typed = lines.slice(...map).join('\n');
    let html = escapeHtml(typed);
    if (type === 'fence') html = escapeHtml(typed.replace(info, /^\s*[\w+#.:-]{0,30}/.exec(info)?.[0] ?? ''));
    else if (type === 'tr_open') {
      // A row's cells beyond those of the header are not shown.
      const cells = tokens.slice(
        at,
        tokens.findIndex((it, index) => index > at && it.type === 'tr_close'),
      );
      const row = cells.flatMap((it) => (it.type === 'inline' ? inlineOf(it.content, definitions) : [])).join(' | ');
      if (row.replace(/[\s|\\]/g, '') !== html.replace(/[\s|\\]/g, '')) html = `| ${row} |`;
    } else if (type !== 'code_block') {
      const footnote = [...content.matchAll(/^ *(\[\^[^\]\s]+\]):/gm)].find(([, name = '']) => isUnused(name));
      isInUnusedFootnote = footnote !== undefined;
      const inner = type === 'inline' ? inlineOf(content.slice(0, footnote?.index), definitions) : content.trim();
      const markers = /^(?:[\s>]|(?:[*+-]|\d+[.)]|#+)\s)*/.exec(typed)?.[0] ?? '';
      const margin = escapeHtml(markers.replace(/[^>]/g, ' '));
      if (inner !== escapeHtml(content)) html = escapeHtml(markers) + inner.replaceAll('\n', `\n${margin}`);
    }
    parts.fill('', ...map)[map[0]] = `${html}\n`;
  }
  return parts.join('').replace(/\n$/, '');
}

function inlineOf(source: string, definitions: Definitions): string {
  let html = '';
  const state = new markdownIt.inline.State(source, markdownIt, definitions, []);
  while (state.pos < source.length) {
    const at = state.pos;
    const foreseen = state.cache[at] ?? 0;
    Reflect.deleteProperty(state.cache, at);
    markdownIt.inline.skipToken(state);
    // The parser gives up inside a hundred brackets, and then nobody knows what a forge would show.
    if (foreseen >= source.length && foreseen !== state.pos) return '';
    const piece = source.slice(at, state.pos);
    const [token] = /^[<[!&]./s.test(piece) ? (markdownIt.parseInline(piece, definitions)[0]?.children ?? []) : [];
    if (piece === '<' && source.startsWith('<!--', at)) break;
    if (token?.type === 'image') html += escapeHtml(`![](${token.attrGet('src')})`);
    else if (token?.type === 'link_open' && piece.startsWith('[')) {
      const label = inlineOf(source.slice(at + 1, markdownIt.helpers.parseLinkLabel(state, at)), definitions);
      if (titleAsShown(label).trim()) html += `[${label}](${escapeHtml(String(token.attrGet('href')))})`;
    } else
      html +=
        token?.type === 'html_inline' || piece.startsWith('&') ? piece.replace(/^&$/, '&amp;') : escapeHtml(piece);
  }
  return html;
}
