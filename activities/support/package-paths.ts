import { readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';

const MANIFEST = require.resolve('cyberine-loop/package.json');

/** The built package, also when this file runs from source. */
export const DIST = join(dirname(MANIFEST), 'dist');
export const { version: VERSION } = JSON.parse(readFileSync(MANIFEST, 'utf8')) as { version: string };
