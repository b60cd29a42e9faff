import type { ForgeApi } from '../api';
import { gitea } from './gitea';
import { github } from './github';
import { gitlab } from './gitlab';
import type { Tracker } from './tracker';

/** It serves one look, so it may remember any answer. */
export const trackerOf = (api: ForgeApi): Tracker => ({ gitea, github, gitlab })[api.forge.kind](api);
