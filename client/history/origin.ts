import type { Client } from '@temporalio/client';
import type { Terms } from '../../workflows/contract/handover';
import type { Link } from './fetch';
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
    const { link, terms } = ledger;
    if (!link || !terms) throw new Error(`The run "${id}" never opened, so there is nothing to go on from.`);
    return { link, agent: report.agent, terms, checkpoint: report.checkpoint };
  }

  const ledger = new Ledger();
  let last = 0;
  for await (const entry of journal(client, { id })) {
    ledger.apply(entry);
    if (entry.kind !== 'modelStarted') continue;
    last = entry.input.turn;
    const { link, terms } = ledger;
    if (last === turn && link && terms) {
      return { link, agent: ledger.started?.agent, terms, checkpoint: entry.input.scope.checkpoint };
    }
  }
  throw new Error(`The history of "${id}" has no turn ${turn}. Its last turn is ${last}.`);
}
