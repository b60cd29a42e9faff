import type * as Unbash from 'unbash';
import type { Subject } from '../../tool';
import { type Argument, innerCommands, plainSpelling } from './wrappers';

const MAX_NESTING = 16;

// unbash is an ES module. Loading it late lets a CommonJS jest project import this package.
// eslint-disable-next-line @typescript-eslint/no-require-imports
const unbash = () => require('unbash') as typeof Unbash;

/** Every simple command in a script. Throws where it cannot tell what would run, so that no rule is bypassed. */
export function commandSubjects(script: string): Subject[] {
  const subjects = scriptSubjects(script, 0);
  return subjects.length > 0 ? subjects : [script];
}

function scriptSubjects(script: string, depth: number): Subject[] {
  const { parse, forEachChild } = unbash();
  const found: Subject[][] = [];
  const visit = (node: Unbash.SyntaxNode): void => {
    if (node.type === 'Script' && node.errors?.[0]) throw unjudgeable(`it does not parse (${node.errors[0].message})`);
    if ('script' in node && !node.script) throw unjudgeable('it is nested too deeply');
    if (node.type === 'Command') found.push(simpleCommandSubjects(node, depth));
    forEachChild(node, visit);
  };
  visit(parse(script));
  return found.flat();
}

function simpleCommandSubjects({ name, prefix, args, redirects }: Unbash.Command, depth: number): Subject[] {
  const assignments = prefix.flatMap((part) => (part.type === 'Assignment' ? [part.text] : []));
  if (!name) return assignments;
  const input = redirects.flatMap((redirect) => {
    if (redirect.type === 'HereDoc') return [redirect.body.text];
    return redirect.type === 'HereString' && redirect.target ? [redirect.target.value] : [];
  });
  return argumentSubjects([name, ...args].map(toArgument), { assignments, input, depth });
}

function argumentSubjects(
  argv: Argument[],
  { assignments, input, depth }: { assignments: string[]; input: string[]; depth: number },
): Subject[] {
  const [name, ...args] = argv;
  if (!name) return [];
  if (name.computed) throw unjudgeable(`the program ${name.value} is only known once it runs`);
  if (depth > MAX_NESTING) throw unjudgeable('it is nested too deeply');
  const bare = argv.map(({ value }) => value).join(' ');
  const written = [...assignments, bare].join(' ');
  const spellings = [...new Set([written, bare, plainSpelling(name.value, args)])];
  const inner = innerCommands(name.value, args, input).flatMap((command) =>
    typeof command === 'string'
      ? scriptSubjects(command, depth + 1)
      : argumentSubjects(command, { assignments: [], input, depth: depth + 1 }),
  );
  // As written it is judged alone too, or a rule that allows `git status` would allow `./mine/git status`.
  return [written, ...(spellings.length > 1 ? [spellings] : []), ...inner];
}

function toArgument(word: Unbash.CommandArgument): Argument {
  if (word.type === 'Assignment') return { value: word.text, computed: false };
  const parts = (word.parts ?? []).flatMap<Unbash.WordPart>((part) =>
    part.type === 'DoubleQuoted' || part.type === 'LocaleString' ? part.parts : part,
  );
  const isLiteral = (part: Unbash.WordPart) => ['Literal', 'SingleQuoted', 'AnsiCQuoted'].includes(part.type);
  const lastSlash = parts.findLastIndex((part) => isLiteral(part) && part.text.includes('/'));
  return { value: word.value, computed: !parts.slice(lastSlash + 1).every(isLiteral) };
}

function unjudgeable(reason: string): Error {
  return new Error(
    `The command did not run: permission rules apply to it, and ${reason}. Write it in plain bash, naming each program.`,
  );
}
