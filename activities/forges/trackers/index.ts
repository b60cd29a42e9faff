import type { ForgeApi } from '../api';
import type { Tracker } from './tracker';

/** It serves one look, so it may remember any answer. */
export function trackerOf(api: ForgeApi): Tracker {
  throw new Error(`Tickets do not know ${api.forge.kind} yet.`);
}
