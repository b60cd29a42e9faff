import { isUtf8 } from 'node:buffer';
import { diffRun, pruneRuns } from '../../workers/checkpoints';
import type { Flags } from '../flags';
import { connect } from '../settings';
import { print, printAnswer, printJson } from '../terminal';

export async function diff(flags: Flags, id = ''): Promise<void> {
  const { patch, ...range } = await diffRun((await connect(flags)).client, id);
  if (flags.json) {
    // A patch holds the files' own bytes, which a JSON string could not always give back.
    const encoding = isUtf8(patch) ? 'utf8' : 'base64';
    printJson({ id, ...range, encoding, patch: patch.toString(encoding) });
  } else if (process.stdout.isTTY) print(patch.toString());
  else process.stdout.write(patch);
}

export async function prune(flags: Flags): Promise<void> {
  const pruned = await pruneRuns((await connect(flags)).client, (flags.olderThan ?? 0) * 86_400_000);
  printAnswer(flags, { pruned }, `Runs whose checkpoints were deleted: ${pruned.length}`);
}
