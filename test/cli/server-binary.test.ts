import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { temporalBinary } from '../../workers/embedded/binary';
import { folder, programs } from '../support/files';

const original = { ...process.env };
afterEach(() => Object.assign(process.env, original));

test('the binary comes from TEMPORAL_CLI_PATH, else PATH, else the cache, which conda-forge fills once', async () => {
  const cache = folder();
  const given = join(programs({ mine: '' }), 'mine');
  const onPath = programs({ temporal: '' });
  // A stand-in for the package manager, which would need the network.
  const conda = programs({ conda: '#!/bin/sh\n/bin/mkdir -p "$5/bin"; echo "$@" > "$5/bin/temporal"' });

  Object.assign(process.env, { TEMPORAL_CLI_PATH: given, PATH: `${onPath}:${conda}`, XDG_CACHE_HOME: cache });
  expect(await temporalBinary()).toBe(given);
  process.env.TEMPORAL_CLI_PATH = '';
  expect(await temporalBinary()).toBe(join(onPath, 'temporal'));
  process.env.PATH = conda;
  expect(readFileSync(await temporalBinary(), 'utf8')).toMatch(
    /--override-channels --channel conda-forge temporalio-cli/,
  );
  process.env.PATH = folder();
  expect(await temporalBinary()).toBe(join(cache, 'cyberine/temporal'));
});
