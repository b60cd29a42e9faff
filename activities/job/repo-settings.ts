// A repository's own settings. They are read from a commit, so the model's changes to the file do not reach its own run.
import picomatch from 'picomatch';
import { isAlias, isNode, parseDocument, visit } from 'yaml';
import { z } from 'zod';
import { LIMITS } from '../../workflows/contract/limits';
import { RunFault } from '../support/failures';
import { attempt } from '../support/paths';
import { textSchema } from '../support/schemas';
import { list } from '../workspaces/git/objects';
import { git, type GitOptions } from '../workspaces/git/run';

const FILE = '.cyberine.yml';
const MAX_BYTES = 64_000;
const QUOTE = 'Put the value in quotes, or on lines of its own after a "|".';

const glob = textSchema(200)
  .regex(
    /^(?![!/]|(.*\/)?\.\.(\/|$)).+$/s,
    'A glob is a path from the top of the repo, with no leading / or !, and no ..',
  )
  .refine(
    (text) => !text || attempt(() => picomatch.makeRe(text, { strictBrackets: true })),
    'The glob has a bracket that is not matched',
  );

/** A run's input may hold the same. */
export const settingsSchema = z
  .strictObject({
    setup: textSchema(LIMITS.command),
    check: textSchema(LIMITS.command),
    checkFiles: z.array(glob).max(100),
  })
  .partial();

export type Settings = z.infer<typeof settingsSchema>;

const mistake = (line: number, what: string, name = FILE) => new RunFault(`${name}:${line}: ${what}`);

export async function readSettings(commit: string, options: GitOptions): Promise<Settings> {
  let settings: Settings = {};
  for (const row of await list(['ls-tree', '-z', '--long', commit], options)) {
    const [, mode = '', id = '', size, name] = /^(\d+) \w+ (\w+) +(\S+)\t(\.cyberine\.ya?ml)$/i.exec(row) ?? [];
    if (name === undefined) continue;
    if (name !== FILE) throw mistake(1, `Only a file named ${FILE} is read. Rename this one.`, name);
    if (!mode.startsWith('100')) throw mistake(1, 'It must be a plain file, not a symlink or a folder.');
    if (Number(size) > MAX_BYTES)
      throw mistake(1, `It is too large: it has ${size} bytes, and the limit is ${MAX_BYTES}.`);
    settings = parseSettings(new TextDecoder().decode(await git(['cat-file', 'blob', id], options)));
  }
  return settings;
}

export function parseSettings(saved: string): Settings {
  const text = saved.replace(/\r\n?/g, '\n');
  const at = (offset = 0, what: string) => mistake(text.slice(0, offset).split('\n').length, what);
  const garbled = text.search(/[\0\ufffd]/);
  if (garbled >= 0) throw at(garbled, 'This is not UTF-8 text. Save the file as UTF-8.');

  const document = parseDocument(text, { prettyErrors: false, stringKeys: true });
  const [error] = document.errors;
  if (error?.code === 'MULTIPLE_DOCS') throw at(error.pos[0], 'It holds several documents. Remove this line.');
  if (error) throw at(Math.min(error.pos[0], text.trimEnd().length), `This is not valid YAML: ${error.message}`);
  const keys = new Map<unknown, number | undefined>();
  visit(document, {
    Pair(_, { key }) {
      if (isNode(key) && !keys.has(String(key))) keys.set(String(key), key.range?.[0]);
    },
    Node(_, node) {
      // YAML would drop the first word of `! grep -r TODO`, and take `*.snap` for a reference.
      if (isAlias(node) || node.tag) throw at(node.range?.[0], `To YAML, a leading * or ! is no text. ${QUOTE}`);
    },
  });

  const parsed = settingsSchema.safeParse(document.toJS() ?? {});
  if (parsed.success) return { ...parsed.data, setup: parsed.data.setup?.trim(), check: parsed.data.check?.trim() };
  const [issue] = parsed.error.issues;
  const known = `The keys are ${Object.keys(settingsSchema.shape).join(', ')}.`;
  if (issue?.code === 'unrecognized_keys')
    throw at(keys.get(issue.keys[0]), `Unknown key "${issue.keys[0]}". ${known}`);
  if (!issue?.path.length) throw at(document.contents?.range[0], `Expected lines of the form "key: value". ${known}`);
  const item = issue.path.length > 1 ? document.getIn(issue.path, true) : undefined;
  const advice = issue.code === 'invalid_type' && issue.expected === 'string' ? ` ${QUOTE}` : '';
  const offset = isNode(item) ? item.range?.[0] : keys.get(issue.path[0]);
  throw at(offset, `${z.core.toDotPath(issue.path)}: ${issue.message}.${advice}`);
}
