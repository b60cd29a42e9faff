import { createHash } from 'node:crypto';

/** A number in [0, 1) that depends on the seed and the name alone, and so not on the order in which things happen. */
export const chance = (seed, name) => createHash('sha256').update(`${seed} ${name}`).digest().readUInt32BE() / 2 ** 32;
