import { flatten } from '../../client/history/report';
import { labelPairs } from '../../workflows/contract/run';
import { findBatch, showBatch, watchBatch } from '../batch/commands';
import { EXIT } from '../exit';
import type { Flags } from '../flags';
import { follow } from '../follow';
import { renderMessage, renderResult, renderTree } from '../render/results';
import { print, printJson } from '../render/terminal';
import { connect, uiLink } from '../settings';

export async function show(flags: Flags, id = ''): Promise<number> {
  const context = await connect(flags);
  const batch = await findBatch(flags, context, id);
  if (batch) return showBatch(flags, context, batch);
  const run = context.runs.attach(id);
  const report = await run.report();
  const transcript = flags.transcript ? await run.transcript() : undefined;
  if (flags.json) {
    printJson({ ...report, transcript });
    return EXIT.ok;
  }
  for (const message of transcript ?? []) print(`${renderMessage(message)}\n`);
  const child = flatten(report)[1];
  if (transcript && child) print(`A subagent has its own conversation: cyberine show ${child.id} --transcript\n`);
  print(`${renderTree(report)}\n\n${renderResult(report, uiLink(context, id))}`);
  if (report.labels) print(`labels:  ${labelPairs(report.labels).join(', ')}`);
  if (flatten(report).some(({ wasReset }) => wasReset)) {
    print('These totals leave out what a Reset took back. See "cyberine costs".');
  }
  return EXIT.ok;
}

export async function watch(flags: Flags, id = ''): Promise<number> {
  const context = await connect(flags);
  const batch = await findBatch(flags, context, id);
  if (batch) return watchBatch(flags, context, batch);
  const run = context.runs.attach(id);
  if (flags.json) for await (const event of run.events()) printJson(event);
  else await follow(context, run, process.stdout, false);
  const result = await run.result();
  if (!flags.json) print(`\n${renderResult(result, uiLink(context, id))}`);
  return result.status === 'completed' ? EXIT.ok : EXIT.notCompleted;
}
