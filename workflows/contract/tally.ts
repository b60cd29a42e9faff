import { addBlocked } from './blocked-hosts';
import type { Tally } from './run';
import { addUsage, emptyUsage, type Usage } from './usage';

/** What one attempt at a model call cost. */
export type Bill = Usage | 'unmetered' | 'unsent';

export function emptyTally(): Tally {
  return { usage: emptyUsage(), ownUsage: emptyUsage(), unmeteredCalls: 0, unpricedCalls: 0, subagents: 0 };
}

export function addBill(tally: Tally, bill: Bill, model?: string): Tally {
  if (bill === 'unsent') return tally;
  if (bill === 'unmetered') return { ...tally, unmeteredCalls: tally.unmeteredCalls + 1 };
  return {
    ...tally,
    usage: addUsage(tally.usage, bill),
    ownUsage: addUsage(tally.ownUsage, bill),
    ...addByModel(tally, model === undefined ? undefined : { [model]: bill }),
    unpricedCalls: tally.unpricedCalls + Number(bill.costUsd === undefined),
  };
}

export function addChild(tally: Tally, child: Tally): Tally {
  return {
    ...addBlocked(tally, child.blockedHosts),
    usage: addUsage(tally.usage, child.usage),
    ...addByModel(tally, child.usageByModel),
    unmeteredCalls: tally.unmeteredCalls + child.unmeteredCalls,
    unpricedCalls: tally.unpricedCalls + child.unpricedCalls,
    subagents: tally.subagents + 1 + child.subagents,
  };
}

function addByModel({ usageByModel }: Tally, more: Tally['usageByModel']): Pick<Tally, 'usageByModel'> {
  const sums = new Map(Object.entries(usageByModel ?? {}));
  for (const [model, usage] of Object.entries(more ?? {}))
    sums.set(model, addUsage(sums.get(model) ?? emptyUsage(), usage));
  return sums.size > 0 ? { usageByModel: Object.fromEntries(sums) } : {};
}

/** The counts alone, of a result or a report. */
export function tallyOf({ usage, ownUsage, usageByModel, unmeteredCalls, unpricedCalls, subagents }: Tally): Tally {
  return { usage, ownUsage, usageByModel, unmeteredCalls, unpricedCalls, subagents };
}
