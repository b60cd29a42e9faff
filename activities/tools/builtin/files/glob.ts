import { resolve } from 'node:path';
import picomatch from 'picomatch';
import { isWithin } from '../../../support/paths';
import type { ToolContext } from '../../tool';

const MAX_STARS_PER_NAME = 3;
/** Routes and templates have names such as `[id]`, `[[...slug]]` and `{{name}}`. */
const BRACKETS = /((?<!\\)\[+[^\]/]*\]+|\{\{[^{}/]*\}\})/;
const MAX_MIXED_BRACKETS = 5;

/** The folder above the workspace that a glob starts from, or else the workspace. */
export const startOf = (glob: string): string => /^(\.\.\/)+/.exec(glob)?.[0] ?? '.';

function checkGlob(glob: string, { workspace, confinement }: ToolContext): void {
  const bare = glob.replace(/^!/, '');
  const start = bare.startsWith('/') ? resolve(bare) : resolve(workspace, startOf(bare));
  if (!bare || !isWithin(start, bare.startsWith('/') ? workspace : confinement.root)) {
    throw new Error('Give a glob relative to the workspace, such as src/**/*.ts.');
  }
  // The glob becomes a regular expression that runs in the worker, so it must not be able to backtrack for long.
  if (bare.split(/[/,]/).some((part) => part.split(/\*+/).length - 1 > MAX_STARS_PER_NAME)) {
    throw new Error(`Use a simpler glob, with at most ${MAX_STARS_PER_NAME} stars in one name.`);
  }
}

/** A glob without a slash matches a name at any depth. Brackets are a set of characters, and also themselves. */
export function globMatcher(glob: string, context: ToolContext): (path: string) => boolean {
  checkGlob(glob, context);
  const negated = glob.startsWith('!');
  const bare = negated ? glob.slice(1) : glob;
  const local = bare.startsWith(`${context.workspace}/`) ? `.${bare.slice(context.workspace.length)}` : bare;
  const whole = (local.includes('/') ? local : `**/${local}`).normalize().replace(/\/$/, '/**');
  const matches = picomatch(readings(whole), { dot: true, noextglob: true });
  return (path) => matches(path.normalize()) !== negated;
}

function readings(glob: string): string[] {
  const choices = glob.split(BRACKETS).map((piece, index) => {
    const asGlob = piece.replace(/(?<!\\)[()|]/g, '\\$&');
    return index % 2 === 0 ? [asGlob] : [asGlob, piece.replace(/[[\]{}()|!+@^$,]/g, '\\$&')];
  });
  if (choices.length > 2 * MAX_MIXED_BRACKETS + 1)
    return [0, -1].map((at) => choices.map((each) => each.at(at)).join(''));
  return choices.reduce((starts, pieces) => starts.flatMap((start) => pieces.map((piece) => start + piece)), ['']);
}
