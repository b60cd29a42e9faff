import { expand } from 'brace-expansion';
import type { Subject } from '../tools/tool';

export interface PermissionRule {
  /** A glob for the tool's name. */
  tool: string;
  /** A glob for what the call acts on: a path, one part of a shell command, or else its input as JSON. */
  specifier?: string;
  action: 'allow' | 'ask' | 'deny';
}

export type Verdict = { action: 'allow' } | { action: 'ask' | 'deny'; rule: PermissionRule; subject?: string };

/**
 * `ruleSets` has one entry for each agent in the caller's ancestry. For each set and subject the first rule that
 * matches decides, and the strictest of those verdicts wins. `subjects` is called at most once, and only if needed.
 * Throws where a rule that denies may or may not match, depending on what the shell expands.
 */
export async function judge(
  ruleSets: readonly (readonly PermissionRule[])[],
  toolName: string,
  subjects: () => Promise<Subject[]>,
): Promise<Verdict> {
  let known: Subject[] | undefined;
  let undecided: string | undefined;
  let verdict: Verdict = { action: 'allow' };
  for (const ruleSet of ruleSets) {
    const rules = ruleSet.filter(({ tool }) => matchesGlob(tool, toolName));
    const judged = rules[0]?.specifier === undefined ? [] : (known ??= await subjects());
    // A call that acts on nothing still answers to the rules that cover everything.
    for (const subject of judged.length > 0 ? judged : [[]]) {
      const spellings = typeof subject === 'string' || Array.isArray(subject) ? [subject].flat() : subject.spellings;
      for (const rule of rules) {
        const { action, specifier } = rule;
        const matches = specifier === undefined || matchesSpecifier(specifier, spellings);
        if (action !== 'allow' && (matches || mayMatch(specifier, subject))) {
          const found = { action, rule, ...(spellings[0] !== undefined && { subject: spellings[0] }) };
          if (action === 'deny' && matches) return found;
          if (action === 'deny') undecided ??= specifier;
          else if (verdict.action === 'allow') verdict = found;
        }
        if (matches) break;
      }
    }
  }
  if (undecided === undefined) return verdict;
  throw new Error(
    `The command did not run: a rule denies ${undecided}, and a variable, substitution or glob in the command could ` +
      'expand to that. Write those words out.',
  );
}

/**
 * Whether the shell could expand a command into one that the rule matches. Only the rule's words before its first
 * wildcard count, since past that any variable could make any command match.
 */
function mayMatch(specifier: string, subject: Subject): boolean {
  if (typeof subject === 'string' || Array.isArray(subject)) return false;
  return expand(specifier).some((choice) => {
    const words = choice.split(' ');
    const wildcard = words.findIndex((word) => /[*?]/.test(word));
    return matchesSpecifier(specifier, subject.spelledLike(wildcard < 0 ? words : words.slice(0, wildcard)));
  });
}

function matchesSpecifier(specifier: string, spellings: readonly string[]): boolean {
  const globs = specifier.endsWith(' *') ? [specifier, specifier.slice(0, -2)] : [specifier];
  return (spellings.length > 0 ? spellings : ['']).some((text) => globs.some((glob) => matchesGlob(glob, text)));
}

const TOKEN = /(\*\*\/|\*|\?|\{[^{}]*,[^{}]*\})/;
const CHOICE = /^\{([^{}]*,[^{}]*)\}$/;

/** Unlike in a file glob, `*` also matches slashes and line breaks, since the text may be a command. */
function matchesGlob(glob: string, text: string): boolean {
  return advance([0], glob.split(TOKEN), text).at(-1) === text.length;
}

/** Tracks every position that the tokens so far can reach, in order, so nothing backtracks. */
function advance(from: number[], tokens: string[], text: string): number[] {
  return tokens.filter(Boolean).reduce((reached, token) => step(reached, token, text), from);
}

function step(reached: number[], token: string, text: string): number[] {
  const [first] = reached;
  if (first === undefined) return [];
  if (token === '?') return reached.filter((at) => at < text.length).map((at) => at + 1);
  if (token.startsWith('*')) {
    const before = new Set(token === '*' ? [] : reached);
    const onward = Array.from({ length: text.length - first + 1 }, (_, index) => first + index);
    return onward.filter((at) => token === '*' || before.has(at) || text[at - 1] === '/');
  }
  const literal = reached.filter((at) => text.startsWith(token, at)).map((at) => at + token.length);
  // Braces also stand for themselves, as they do in JSON.
  const choices = CHOICE.exec(token)?.[1]?.split(',') ?? [];
  const chosen = choices.flatMap((choice) => advance(reached, choice.split(TOKEN), text));
  return chosen.length > 0 ? [...new Set([...literal, ...chosen])].sort((a, b) => a - b) : literal;
}
