import type * as Unbash from 'unbash';
import { shellWord } from '../../../../workflows/support/text';
import { unbash } from './words';

/**
 * A trap stands in for `set -e`, which would also reach into sourced scripts, such as nvm's, that are not written for it.
 * A subshell fails in silence, since the step around it is named. A function that the user exports needs the others.
 */
const PRELUDE = `
__failed() {
  [[ \${BASH_SOURCE[1]-$BASH_SOURCE} == "$BASH_SOURCE" ]] || return 0
  local step=\${BASH_COMMAND//trap - ERR; }
  (($# < 4)) || step="… | $step (its parts gave \${*:3})"
  case $step in 'return "$1"') step=$2;; *__drain* | *__ended*) step="the one that ends on line $BASH_LINENO";; esac
  [[ $BASH_SUBSHELL != "$__level" || $__text == *"$step" || $step == 'eval "$'*__* ]] || echo "[This step failed: $step]" >&2
  exit "$1"
}
__ended() { return "$1"; }
__drain() { command -p cat 2>/dev/null || command -p head -c 4000000 >/dev/null; }
__wait() {
  local job status=0; for job in \${__jobs[BASH_SUBSHELL]-}; do wait "$job" || (($? > 128)) || status=1; done
  __jobs[BASH_SUBSHELL]=; wait; __ended $status 'a background job'
}
[[ $__text != *'export -f'* ]] || export -f __ended __drain __wait
trap '__failed $? "$_" "\${PIPESTATUS[@]}"' ERR
set -o errtrace -o pipefail`;

/** `[ -f x ] && y` and `x && break` are short for an `if`. */
const PROBE = /^(! +)?(\[|\(\(|(test|command -v|which|type|hash)\s)/;
const JUMP = /^(\{(.*[;&\n])?\s*)?(exit|break|continue|return)\b/s;
const CLOSED_PIPE = '141';

/** Gives a script that ends at the first step of `script` that fails, and names that step unless it is the last. */
export function strictScript(script: string): string {
  const { parse, forEachChild } = unbash();
  const textOf = (node?: Unbash.SyntaxNode) => (node ? script.slice(node.pos, node.end) : '');
  const pieces: string[] = [];
  let copied = 0;
  const insert = (at: number, text: string) => pieces.push(script.slice(copied, at), text) && (copied = at);
  /** `decides` is set in a condition, and `counts` where the status of a substitution would be the step's. */
  const visit = (node: Unbash.SyntaxNode, decides: boolean, counts: boolean): void => {
    // The positions in these do not follow the order of the script's text.
    if (node.type === 'HereDoc' || (node.type === 'Script' && (node.source !== undefined || node.errors?.[0]))) return;
    const text = textOf(node);
    // A substitution that ended early would give a part of its output, and no step would fail.
    if (node.type === 'Script' && !counts && !/^\s*</.test(text)) insert(node.pos, 'trap - ERR; ');
    const sequel = sequelOf(node, text);
    if (sequel !== undefined) insert(node.pos, '{ ');
    if (node.type === 'Command' && text === 'wait') insert(node.pos, '__');
    const parts: readonly Unbash.SyntaxNode[] = node.type === 'AndOr' || node.type === 'Pipeline' ? node.commands : [];
    const texts = parts.map(textOf);
    const conditions = node.type === 'AndOr' ? conditionsAmong(texts, node.operators) : 0;
    forEachChild(node, (child) => {
      const at = parts.indexOf(child);
      const ahead: string[] = at >= 0 && 'operators' in node ? node.operators.slice(at) : [];
      const isCondition =
        decides || isNegated(node) || (at >= 0 && at < conditions) || ('clause' in node && child === node.clause);
      // In a further subshell, `jobs` would list none.
      const pipe = node.type === 'Pipeline' && !texts[at]?.startsWith('jobs') && ahead[0];
      // A reader such as `head` may leave early. The writer then goes on into a drain, so that its own status counts, and
      // one that never ends is forgiven for being cut off. A writer's failure must not invert the answer of a search.
      const isSearch = isCondition && /^([ef]?grep|rg)\s/.test(texts.at(-1) ?? '') && !script.includes('pipefail');
      if (pipe) insert(child.pos, `( trap 'case $? in (${isSearch ? '*' : CLOSED_PIPE}) exit 0;; esac' EXIT; ( `);
      visit(child, isCondition, node.type === 'Command' ? !node.name : counts && node.type !== 'Script');
      if (pipe) insert(child.end, ` ) ${pipe} __drain )`);
      // Bash passes over every failure to the left of `&&`, even within a loop there, so that side becomes a statement.
      if (ahead[0] === '&&' && !isCondition && !ahead.includes('||')) insert(child.end, '; __ended $? "$_"');
    });
    if (sequel !== undefined) insert(node.end, `${sequel}; }`);
    if (node.type === 'Statement' && node.background) insert(node.end, ' __jobs[BASH_SUBSHELL]+=" $!";');
  };
  visit(parse(script), false, true);
  const rewritten = shellWord(pieces.join('') + script.slice(copied));
  // Setting LINENO makes the shell's errors count the lines of the user's script.
  return `__steps=${rewritten} __text=${asLine(script)} __level=$BASH_SUBSHELL${PRELUDE}\neval "\${__steps:LINENO=1,0}"`;
}

/** How many of a chain's first commands are conditions. A chain of nothing but probes is an assertion. */
function conditionsAmong(commands: string[], operators: readonly string[]): number {
  const jump = commands.findLastIndex((command, at) => operators[at - 1] === '&&' && JUMP.test(command));
  const firstStep = commands.findIndex((command) => !PROBE.test(command));
  return Math.max(jump, firstStep);
}

/** What must follow a command, within braces that make the two one command again. */
function sequelOf(node: Unbash.SyntaxNode, text: string): string | undefined {
  if (node.type === 'AndOr') return '';
  // Bash passes over a failure after `!`.
  if (isNegated(node)) return `; __ended $? ${asLine(text)}`;
  if (node.type !== 'Command') return undefined;
  // The code that a tool prints for `eval` is one step, like a sourced script.
  if (node.name?.value === 'eval') return ` && :; __ended $? ${asLine(text)}`;
  if (/^set\s.*(\+\w*e|\+o errexit)/.test(text)) return '; trap - ERR';
  return /^trap\s.*\sERR\b/s.test(text) ? '; set -e' : undefined;
}

const asLine = (text: string) => shellWord(text.replace(/\s+/g, ' ').trim());

const isNegated = (node: Unbash.SyntaxNode) =>
  node.type === 'Pipeline' && node.prefixes.some(({ type }) => type === 'Negation');
