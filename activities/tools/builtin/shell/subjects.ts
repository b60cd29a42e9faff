import { basename } from 'node:path';
import type * as Unbash from 'unbash';
import type { Subject } from '../../tool';
import { type Argument, braceExpander, literal, spelledLike, toArgument, unbash, unjudgeable } from './words';

const MAX_NESTING = 16;

interface Walk {
  depth: number;
  expandBraces: ReturnType<typeof braceExpander>;
}

/** Every simple command in a script. Throws where it cannot tell what would run, so that no rule is bypassed. */
export function commandSubjects(script: string): Subject[] {
  const subjects = scriptSubjects(script, { depth: 0, expandBraces: braceExpander() });
  return subjects.length > 0 ? subjects : [script];
}

function scriptSubjects(script: string, walk: Walk): Subject[] {
  const { parse, forEachChild } = unbash();
  const found: Subject[][] = [];
  const visit = (node: Unbash.SyntaxNode): void => {
    if (node.type === 'Script' && node.errors?.[0]) throw unjudgeable(`it does not parse (${node.errors[0].message})`);
    if ('script' in node && !node.script) throw unjudgeable('it is nested too deeply');
    if (node.type === 'Command') found.push(simpleCommandSubjects(node, walk));
    forEachChild(node, visit);
  };
  visit(parse(script));
  return found.flat();
}

function simpleCommandSubjects({ name, prefix, args, redirects }: Unbash.Command, walk: Walk): Subject[] {
  const assignments = prefix.flatMap((part) => (part.type === 'Assignment' ? [part.text] : []));
  if (!name) return assignments;
  const input = redirects.flatMap((redirect) => {
    if (redirect.type === 'HereDoc') return [redirect.body.text];
    return redirect.type === 'HereString' && redirect.target ? [redirect.target.value] : [];
  });
  checkProgram(toArgument(name));
  const written = [...assignments, joined([name, ...args].map(toArgument))].join(' ');
  return argumentSubjects([name, ...args].flatMap(walk.expandBraces), written, input, walk);
}

function argumentSubjects(argv: Argument[], written: string, input: string[], walk: Walk): Subject[] {
  const [name, ...args] = argv;
  if (!name) return [];
  checkProgram(name);
  if (walk.depth > MAX_NESTING) throw unjudgeable('it is nested too deeply');
  const forms = [argv, plainForm(name.value, args)];
  const deeper = { ...walk, depth: walk.depth + 1 };
  const inner = innerCommands(name.value, args, input).flatMap((command) =>
    typeof command === 'string'
      ? scriptSubjects(command, deeper)
      : argumentSubjects(command, joined(command), input, deeper),
  );
  // The command as written is a subject of its own, or a rule that allows `git status` would allow `./mine/git status`.
  return [
    written,
    {
      spellings: [...new Set([written, ...forms.map(joined)])],
      spelledLike: (words) => forms.map((form) => spelledLike(form, words)),
    },
    ...inner,
  ];
}

const joined = (argv: readonly Argument[]) => argv.map(({ value }) => value).join(' ');

function checkProgram({ value, computed }: Argument): void {
  if (computed) throw unjudgeable(`the program ${value} is only known once it runs`);
}

/** The options of a program that runs another, as far as is needed to find where that one starts. */
interface Syntax {
  /** Short options that take a value. */
  short?: string;
  /** Long options that take a value. */
  long?: string;
  /** How many operands come before the command. */
  operands?: number;
}

const WRAPPERS = new Map<string, Syntax>(
  Object.entries({
    builtin: {},
    busybox: {},
    chroot: { long: 'userspec groups', operands: 1 },
    command: {},
    doas: { short: 'uC' },
    env: { short: 'uCa', long: 'unset chdir argv0' },
    exec: { short: 'a' },
    flock: { short: 'wE', long: 'timeout wait conflict-exit-code', operands: 1 },
    ionice: { short: 'cn', long: 'class classdata' },
    nice: { short: 'n', long: 'adjustment' },
    nohup: {},
    setsid: {},
    stdbuf: { short: 'ioe', long: 'input output error' },
    sudo: { short: 'ugCDhpRrtTU', long: 'user group close-from chdir host prompt chroot role type command-timeout' },
    taskset: { operands: 1 },
    time: { short: 'fo', long: 'format output' },
    timeout: { short: 'sk', long: 'signal kill-after', operands: 1 },
    xargs: { short: 'adEILnPs', long: 'arg-file delimiter max-args max-procs max-chars process-slot-var' },
  }),
);
const GIT: Syntax = { short: 'Cc', long: 'git-dir work-tree namespace config-env' };
const SHELL: Syntax = { short: 'oO', long: 'rcfile init-file' };
const SHELLS = new Set(['bash', 'sh', 'dash', 'ash', 'zsh', 'ksh']);

const values = (args: readonly Argument[]) => args.map(({ value }) => value);

function afterOptions(args: readonly Argument[], { short = '', long = '', operands = 0 }: Syntax): Argument[] {
  const takesNext = (option: string) =>
    option.startsWith('--')
      ? long.split(' ').includes(option.slice(2))
      : Array.from(option).findIndex((letter) => short.includes(letter)) === option.length - 1;
  let index = 0;
  for (let option; (option = args[index]?.value) !== undefined && /^[-+]/.test(option); index++) {
    if (option === '--') return args.slice(index + 1 + operands);
    if (takesNext(option)) index++;
  }
  return args.slice(index + operands);
}

/** `git -C lib push` is a `git push` too. */
function plainForm(name: string, args: readonly Argument[]): Argument[] {
  const program = basename(name);
  return [literal(program), ...(program === 'git' ? afterOptions(args, GIT) : args)];
}

/** What a program runs in its turn: argument lists, and texts for a shell. `input` is its here-documents. */
function innerCommands(name: string, args: Argument[], input: string[]): (Argument[] | string)[] {
  const program = basename(name);
  const words = values(args);
  if (SHELLS.has(program)) {
    return words.some((word) => /^-[a-zA-Z]*c[a-zA-Z]*$/.test(word))
      ? values(afterOptions(args, SHELL).slice(0, 1))
      : input;
  }
  if (program === 'eval') return [values(afterOptions(args, {})).join(' ')];
  if (program === 'watch') return [values(afterOptions(args, { short: 'n', long: 'interval' })).join(' ')];
  if (program === 'trap') return values(afterOptions(args, {}).slice(0, -1).slice(0, 1));
  if (program === 'find') return findActions(args);
  if (program === 'command' && /^-p?[vV]/.test(words[0] ?? '')) return [];

  const syntax = WRAPPERS.get(program);
  if (!syntax) return [];
  const rest = afterOptions(args, syntax);
  if (program === 'flock' && /^(-c|--command)$/.test(rest[0]?.value ?? '')) return values(rest.slice(1, 2));
  if (program === 'env') {
    const splitString = /^(-[i0v]*S|--split-string=?)/;
    const at = words.slice(0, args.length - rest.length).findIndex((word) => splitString.test(word));
    if (at >= 0) return [`env ${words.slice(at).join(' ').replace(splitString, '')}`];
  }
  const start = rest.findIndex(({ value }) => !/^\w+=/.test(value));
  return start < 0 ? [] : [rest.slice(start)];
}

function findActions(args: readonly Argument[]): Argument[][] {
  const actions: Argument[][] = [];
  let current: Argument[] | undefined;
  for (const arg of args) {
    if (arg.value === ';' || arg.value === '+') current = undefined;
    else if (current) current.push(arg);
    else if (/^-(exec|ok)(dir)?$/.test(arg.value)) actions.push((current = []));
  }
  return actions;
}
