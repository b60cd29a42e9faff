import { dirname, join } from 'node:path';

/** The built package, also when this file runs from source. */
export const DIST = join(dirname(require.resolve('cyberine-loop/package.json')), 'dist');
