import type * as Unbash from 'unbash';
import { shellWord } from '../../../support/programs';
import { unbash } from './words';

/**
 * A trap stands in for `set -e`, which would also reach into sourced scripts, such as nvm's, that are not written for it.
 * A subshell fails in silence, since it may be a substitution whose status is of no concern.
 */
const PRELUDE = `
__failed() {
  [[ \${BASH_SOURCE[1]-$BASH_SOURCE} == "$BASH_SOURCE" ]] || return 0
  local step=$BASH_COMMAND
  (($# < 4)) || step="… | $step (its parts gave \${*:3})"
  case $step in 'return "$1"') step=$2;; *__drain* | *__ended*) step="the one that ends on line $BASH_LINENO";; esac
  [[ $BASH_SUBSHELL != "$__level" || $__text == *"$step" || $step == 'eval "$'*__* ]] || echo "[This step failed: $step]" >&2
  exit "$1"
}
__ended() { return "$1"; }
__drain() { command -p cat 2>/dev/null || command -p head -c 4000000 >/dev/null; }
trap '__failed $? "$_" "\${PIPESTATUS[@]}"' ERR
set -o errtrace -o pipefail`;

/** `[ -f x ] && y` and `x && exit 1` are short for an `if`. */
const SHORT_IF = /^(! +)?(\[|test\s)|&&.*\bexit [1-9]/s;
const TURNS_OFF = /^set\s.*(\+\w*e|\+o errexit)/;
const CLOSED_PIPE = '141';

/** Gives a script that ends at the first step of `script` that fails, and names that step unless it is the last. */
export function strictScript(script: string): string {
  const { parse, forEachChild } = unbash();
  const pieces: string[] = [];
  let copied = 0;
  const insert = (at: number, text: string) => pieces.push(script.slice(copied, at), text) && (copied = at);
  const visit = (node: Unbash.SyntaxNode, isCondition: boolean): void => {
    // The positions in these do not follow the order of the script's text.
    if (node.type === 'HereDoc' || (node.type === 'Script' && (node.source !== undefined || node.errors?.[0]))) return;
    const text = script.slice(node.pos, node.end);
    const isShortIf = node.type === 'AndOr' && SHORT_IF.test(text);
    forEachChild(node, (child) => {
      const decides = isCondition || isNegated(node) || isShortIf || ('clause' in node && child === node.clause);
      const pipe = node.type === 'Pipeline' && node.operators[node.commands.findIndex((part) => part === child)];
      // A reader such as `head` may leave early. The writer then goes on into a drain, so that its own status counts, and
      // one that never ends is forgiven for being cut off. In a condition, a writer's failure would invert the answer.
      if (pipe) insert(child.pos, `( trap 'case $? in (${decides ? '*' : CLOSED_PIPE}) exit 0;; esac' EXIT; ( `);
      visit(child, decides);
      if (pipe) insert(child.end, ` ) ${pipe} __drain )`);
    });
    if (node.type !== 'Statement' || node.background) return;
    // Bash itself passes over a failure after `!`, and one to the left of `&&`.
    const last = node.command.type === 'AndOr' ? node.command.commands.at(-1) : node.command;
    const isChain = node.command.type === 'AndOr' && node.command.operators.at(-1) === '&&' && !SHORT_IF.test(text);
    // The code that a tool prints for `eval` is one step, like a sourced script.
    const isEval = last?.type === 'Command' && last.name?.value === 'eval' && last === node.command;
    if (isEval) insert(node.end, ' && :');
    if (isChain || isEval || isNegated(last)) insert(node.end, `; __ended $? ${asLine(text)}`);
    if (TURNS_OFF.test(text)) insert(node.end, '; trap - ERR');
    if (/^trap\s.*\sERR\b/s.test(text)) insert(node.end, '; set -e');
  };
  visit(parse(script), false);
  const rewritten = shellWord(pieces.join('') + script.slice(copied));
  // Setting LINENO makes the shell's errors count the lines of the user's script.
  return `__steps=${rewritten} __text=${asLine(script)} __level=$BASH_SUBSHELL${PRELUDE}\neval "\${__steps:LINENO=1,0}"`;
}

const asLine = (text: string) => shellWord(text.replace(/\s+/g, ' ').trim());

const isNegated = (node?: Unbash.SyntaxNode) =>
  node?.type === 'Pipeline' && node.prefixes.some(({ type }) => type === 'Negation');
