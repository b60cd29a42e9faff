import { readFile } from 'node:fs/promises';
import { loadCassette } from '../../activities/vcr/cassette';
import { errorMessage } from '../../workflows/support/text';
import type { Flags } from '../flags';
import { checkWritable, writeOutput } from '../output-file';
import { renderResult } from '../render/results';
import { connect, loadSettings, type Settings } from '../settings';
import { asUsage, EXIT, exitCodeOf, print, printError, printJson, UsageError } from '../terminal';

export async function exportRun(flags: Flags, id = ''): Promise<void> {
  const { cassette, history } = flags;
  if (!cassette && !history) throw new UsageError('Pass --cassette FILE or --history FILE.');
  for (const path of [cassette, history]) if (path) await checkWritable(path);
  const run = (await connect(flags)).runs.attach(id);
  if (cassette) await writeOutput(cassette, await run.exportCassette());
  if (history) await writeOutput(history, `${JSON.stringify(await run.exportHistories())}\n`);
}

export async function replay(flags: Flags, file = ''): Promise<number> {
  const settings = await loadSettings(flags);
  const text = new TextDecoder().decode(await asUsage(() => readFile(file)));
  const holdsHistories = /^\s*(\[|\{\s*"events"|\{\s*"(version"[^{]*")?histories")/.test(text);
  return holdsHistories ? replayHistoryFile(flags, settings, file, text) : replayCassetteFile(flags, settings, file);
}

async function replayHistoryFile(flags: Flags, { config }: Settings, file: string, text: string): Promise<number> {
  const { replayHistories } = await import('../../workers/replay.js');
  const histories = await replayHistories(parseHistories(file, text), config).catch((error: unknown) => {
    throw new UsageError(`${file}: ${errorMessage(error)}`);
  });
  const matched = histories.every(({ error }) => !error);
  if (flags.json) printJson({ matched, histories });
  else for (const { workflowId, error } of histories) print(`${workflowId}: ${error ?? 'replays'}`);
  return exitCodeOf(matched);
}

function parseHistories(file: string, text: string): object {
  try {
    const saved = JSON.parse(text) as object;
    return Array.isArray(saved) ? { events: saved } : saved;
  } catch (error) {
    throw new UsageError(`${file} is not valid JSON: ${errorMessage(error)}`);
  }
}

async function replayCassetteFile(flags: Flags, settings: Settings, file: string): Promise<number> {
  const cassette = await asUsage(() => loadCassette(file));
  const { agentsOf, replayCassette } = await import('../../workers/replay.js');
  const { client, server, config } = await connect(flags, settings);
  const result = await asUsage(() =>
    replayCassette(cassette, client, {
      ...config,
      agents: config?.agents ?? agentsOf(cassette),
      temporal: server.target,
      taskQueue: flags.taskQueue,
      logLevel: 'ERROR',
    }),
  );
  const { divergence } = result;
  if (flags.json) printJson({ ...result, matched: !divergence });
  else if (!divergence) print(`${renderResult(result)}\n\nThe replay matches its cassette. Nothing was spent.`);
  if (divergence) (flags.json ? printError : print)(`The replay diverged at ${divergence}`);
  return divergence ? EXIT.notCompleted : EXIT.ok;
}
