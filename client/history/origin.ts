import type { Client } from '@temporalio/client';
import type { Terms } from '../../workflows/contract/handover';
import { latestLink, type Link } from './fetch';
import { journal } from './journal';
import { Ledger } from './ledger';
import { readTree } from './report';

/** A point in an earlier run that a new one can begin from. */
export interface Origin {
  link: Link;
  agent?: string;
  terms: Terms;
  checkpoint?: string;
}

export async function findOrigin(client: Client, { id, turn }: { id: string; turn?: number }): Promise<Origin> {
  if (turn === undefined) {
    const { report, ledger } = await readTree(client, { id });
    if (!ledger.closed) throw new Error(`The run "${id}" is still running. Steer it, or fork it at a turn.`);
    if (!ledger.terms) throw new Error(`The run "${id}" never opened, so there is nothing to go on from.`);
    return {
      link: await latestLink(client, id),
      agent: report.agent,
      terms: ledger.terms,
      checkpoint: report.checkpoint,
    };
  }

  const ledger = new Ledger();
  let link: Link | undefined;
  let last = 0;
  for await (const entry of journal(client, { id })) {
    ledger.apply(entry);
    if (entry.kind === 'started') link = entry.link;
    if (entry.kind !== 'modelStarted') continue;
    last = entry.input.turn;
    if (last === turn && link && ledger.terms) {
      return { link, agent: ledger.started?.agent, terms: ledger.terms, checkpoint: entry.input.scope.checkpoint };
    }
  }
  throw new Error(`The history of "${id}" has no turn ${turn}. Its last turn is ${last}.`);
}
