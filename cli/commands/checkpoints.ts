import { isUtf8 } from 'node:buffer';
import { diffRun, pruneRuns } from '../../workers/checkpoints';
import { EXIT } from '../exit';
import type { Flags } from '../flags';
import { print, printJson } from '../render/terminal';
import { connect } from '../settings';

export async function diff(flags: Flags, id = ''): Promise<number> {
  const { patch, ...range } = await diffRun((await connect(flags)).client, id);
  if (flags.json) {
    // A patch holds the files' own bytes, which a JSON string could not always give back.
    const encoding = isUtf8(patch) ? 'utf8' : 'base64';
    printJson({ id, ...range, encoding, patch: patch.toString(encoding) });
  } else if (process.stdout.isTTY) print(patch.toString());
  else process.stdout.write(patch);
  return EXIT.ok;
}

export async function prune(flags: Flags): Promise<number> {
  const pruned = await pruneRuns((await connect(flags)).client, (flags.olderThan ?? 0) * 86_400_000);
  if (flags.json) printJson({ pruned });
  else print(`Runs whose checkpoints were deleted: ${pruned.length}`);
  return EXIT.ok;
}
