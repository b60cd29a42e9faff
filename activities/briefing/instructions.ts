import { readdir } from 'node:fs/promises';
import { basename, dirname, join, relative } from 'node:path';
import { parseDocument } from 'yaml';
import { head, oneLine } from '../../workflows/support/text';
import type { Confinement } from '../sandbox/confinement';
import { attempt, isWithin, realPath } from '../support/paths';
import { withFile } from '../tools/builtin/files/regular-file';

/** Where an agent works. */
export interface Place {
  workspace: string;
  confinement: Confinement;
}

/** A folder's instructions are the first of these files that is not empty. */
const NAMES = ['AGENTS.md', 'CLAUDE.md'];
const MAX_IN_PROMPT = 32_000;
const MAX_IN_RESULT = 12_000;

/** The prompt's sections for the instructions of each folder from the top of the repository down to the workspace. */
export async function standingInstructions(place: Place): Promise<string[]> {
  const found = await instructionsIn(foldersDownTo(place.workspace, place), MAX_IN_PROMPT, place);
  return found.map(({ name, text }) => `# The workspace's ${name}\n\n${text}`);
}

/**
 * What a file tool adds to its result: the other instructions that cover `file`, as far as the model lacks them.
 * Those that do not fit come with the next result.
 */
export async function instructionsFor(file: string, place: Place, isNew: (heading: string) => boolean) {
  const folders = foldersDownTo(dirname(file), place).filter((folder) => !isWithin(place.workspace, folder));
  let added = '';
  for (const { path, name, text } of await instructionsIn(folders, MAX_IN_RESULT, place)) {
    const heading = `[The repository's instructions for ${dirname(name)}/, from ${name}:]`;
    if (path !== file && added.length < MAX_IN_RESULT && isNew(heading)) added += `\n\n${heading}\n${text}`;
  }
  return added;
}

async function instructionsIn(folders: readonly string[], limit: number, place: Place) {
  const found = [];
  for (const folder of folders) {
    for (const path of NAMES.map((name) => join(folder, name))) {
      const content = await readStart(path, 4 * limit + 4, place);
      if (!content.trim()) continue;
      const name = relative(place.workspace, path);
      const rest = content.length > limit ? `\n[Cut here. Read ${name} for the rest.]` : '';
      found.push({ path, name, text: head(content, limit) + rest });
      break;
    }
  }
  return found;
}

const SKILL_FOLDERS = ['.agents/skills', '.claude/skills', '.codex/skills', '.github/skills', 'skills'];
const MAX_CANDIDATES = 500;
const MAX_FRONT_MATTER_BYTES = 16_000;
const MAX_LIST = 16_000;
// The format of skills sets these two limits.
const MAX_NAME = 64;
const MAX_DESCRIPTION = 1_024;

interface Skill {
  name: string;
  description: string;
  path: string;
}

/** Lists the repository's skills. Of two with one name, the one nearer the workspace counts. */
export async function describeSkills(place: Place): Promise<string[]> {
  const homes = foldersDownTo(place.workspace, place)
    .toReversed()
    .flatMap((folder) => SKILL_FOLDERS.map((name) => join(folder, name)));
  const candidates = (await Promise.all(homes.map(skillFilesIn))).flat().slice(0, MAX_CANDIDATES);
  const rows = new Map<string, string>();
  for (const file of candidates) {
    const skill = await readSkill(file, place);
    if (skill && !rows.has(skill.name)) rows.set(skill.name, `- ${skill.name} (${skill.path}): ${skill.description}`);
  }
  if (rows.size === 0) return [];
  let length = 0;
  const shown = [...rows.values()].filter((row) => (length += row.length) <= MAX_LIST);
  if (shown.length < rows.size) shown.push(`- And ${rows.size - shown.length} more. Look for files named SKILL.md.`);
  const usage =
    "When one fits the task, read its file first and follow it. Paths in it are relative to the file's folder.";
  return [`# The repository's skills\n\n${usage}\n\n${shown.join('\n')}`];
}

async function skillFilesIn(home: string): Promise<string[]> {
  const names = await readdir(home).catch(() => []);
  return names.sort().map((name) => join(home, name, 'SKILL.md'));
}

async function readSkill(file: string, place: Place): Promise<Skill | undefined> {
  const text = await readStart(file, MAX_FRONT_MATTER_BYTES, place);
  const frontMatter = /^\s*---[ \t]*\n([^]*?)\n---[ \t]*(\n|$)/.exec(text)?.[1];
  if (frontMatter === undefined) return undefined;
  const document = parseDocument(frontMatter, { schema: 'failsafe' });
  const field = (name: string) => {
    // People write `description: Use when: ...`, which is not YAML.
    const value =
      document.errors.length > 0
        ? new RegExp(`^${name}:(.*(\\n[ \\t].*)*)`, 'm').exec(frontMatter)?.[1]
        : document.get(name);
    return typeof value === 'string' ? value.trim() : '';
  };
  const description = oneLine(field('description'), MAX_DESCRIPTION);
  const name = oneLine(field('name') || basename(dirname(file)), MAX_NAME);
  const isForPeople = field('disable-model-invocation') === 'true';
  return description && !isForPeople ? { name, description, path: relative(place.workspace, file) } : undefined;
}

/** The start of a file of the repository. Empty for one that is missing, hidden or outside, or is no regular file. */
async function readStart(path: string, maxBytes: number, { confinement }: Place): Promise<string> {
  const real = attempt(() => realPath(path));
  if (!real || !isWithin(real, confinement.top) || confinement.hidden.some((each) => isWithin(real, each))) return '';
  const read = withFile({ real, name: path }, async (file, size) => {
    const { buffer, bytesRead } = await file.read(Buffer.alloc(Math.min(size, maxBytes)), { position: 0 });
    const encoding = buffer[0] === 0xff && buffer[1] === 0xfe ? 'utf-16le' : 'utf-8';
    return new TextDecoder(encoding).decode(buffer.subarray(0, bytesRead)).replaceAll('\r\n', '\n');
  });
  return read.catch(() => '');
}

/** The folders from the top of the repository down to `folder`, which lies in it. */
function foldersDownTo(folder: string, { confinement: { top } }: Place): string[] {
  const names = relative(top, folder).split('/').filter(Boolean);
  return [top, ...names.map((_name, index) => [top, ...names.slice(0, index + 1)].join('/'))];
}
