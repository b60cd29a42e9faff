import { parseDocument } from 'yaml';
import { z } from 'zod';
import { head } from '../../workflows/support/text';
import { entriesOf, idOf } from '../workspaces/git/objects';
import { type GitOptions, gitText } from '../workspaces/git/run';
import type { Forge } from './forge';
import { printable } from './inert';

const MAX_LENGTH = 8000;
const FILE = 'pull_request_template(\\.(md|markdown|txt|ya?ml))?';
/** The folders in which each forge looks, in its order. A repo that has moved keeps those of another, so all are tried. */
const FOLDERS = {
  github: ['.github/', '', 'docs/'],
  gitea: ['', '.forgejo/', '.gitea/', '.github/'],
  gitlab: ['.gitlab/'],
};
const CHOICES = '(pull_request_template|merge_request_templates)/';
const COMMENT = /<!--[^]*?-->/g;

const field = z.object({ attributes: z.object({ label: z.string().optional() }).optional() });

/** The template for pull requests in `commit`. Of a folder of several, only one that is named `default` counts. */
export async function findTemplate({ kind }: Forge, commit: string, options: GitOptions): Promise<string | undefined> {
  const files = [...(await entriesOf(commit, options))].filter(
    ([path, entry]) => /_template/i.test(path) && entry.startsWith('100'),
  );
  for (const folder of [...FOLDERS[kind], ...Object.values(FOLDERS).flat()]) {
    const named = (name: string) =>
      files.filter(([path]) => new RegExp(`^${folder.replace('.', '\\.')}${name}$`, 'i').test(path));
    const choices = named(`${CHOICES}[^/]+\\.md`);
    const [file] = [...named(FILE), ...named(`${CHOICES}default\\.md`), ...(choices.length === 1 ? choices : [])];
    if (!file) continue;
    const text = await gitText(['cat-file', 'blob', idOf(file[1])], options);
    return /\.ya?ml$/i.test(file[0]) ? headingsOfForm(text) : text;
  }
  return undefined;
}

/** Gitea also takes a form, which it turns into a heading for each field. */
function headingsOfForm(yaml: string): string | undefined {
  const form = parseDocument(yaml);
  const fields = form.errors.length > 0 ? [] : z.object({ body: z.array(field) }).safeParse(form.toJS()).data?.body;
  return fields?.flatMap(({ attributes }) => (attributes?.label ? `### ${attributes.label}` : [])).join('\n\n');
}

/** Short enough for a prompt and a body, with no comment left open and none that passes for a marker of ours. */
export function boundedTemplate(text = ''): string | undefined {
  const start = head(printable(text), MAX_LENGTH).replaceAll('<!-- cyberine', '<!--  cyberine');
  return (start.lastIndexOf('<!--') > start.lastIndexOf('-->') ? `${start} -->` : start).trim() || undefined;
}

/** Whether a report has all the template's headings or, if there are none, all its lines. */
export function fillsIn(report: string, template: string): boolean {
  const shown = template.replace(COMMENT, '');
  const wordsOf = (text: string) =>
    text
      .toLowerCase()
      .replace(/\[x\]/g, '')
      .replace(/[^\p{L}\p{N}\n]+/gu, '');
  const lines = (shown.match(/^#+ .*/gm) ?? shown.split('\n')).map(wordsOf).filter(Boolean);
  return lines.length > 0 && lines.every((line) => `\n${wordsOf(report)}`.includes(`\n${line}`));
}

/** The template's hints, which a model copies with the rest, would show as text. */
export const withoutHints = (report: string, template = '') =>
  (template.match(COMMENT) ?? []).reduce((text, hint) => text.replace(hint, ''), report);
