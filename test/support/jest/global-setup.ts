import { mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { temporalBinary } from '../../../dist/workers/embedded/binary';
import { freePort, startDevServer } from '../../../dist/workers/embedded/dev-server';
import { provideBubblewrap } from '../conda';

const SETTINGS = [
  // Tests delete a history to stand for its expiry, which would otherwise take up to a minute.
  'history.transferProcessorEnsureCloseBeforeDelete=false',
  // Each worker brings six new queues. The server would load each in four parts, and each part with a second backlog.
  'matching.numTaskqueueReadPartitions=1',
  'matching.enableMigration=false',
];

/** Starts the Temporal server that the tests share, and makes them deaf to the user's keys and servers. */
export default async function setup() {
  const binary = await temporalBinary();
  await provideBubblewrap();
  for (const name of Object.keys(process.env)) {
    if (/^(TEMPORAL|CYBERINE|OTEL|OPENAI|DEEPSEEK|OPENROUTER|ANTHROPIC|GEMINI)_/.test(name)) delete process.env[name];
  }
  const tmp = realpathSync(mkdtempSync(join(tmpdir(), 'cy-')));
  // The server gets no variables from its caller. These let it collect garbage a quarter as often.
  const launcher = join(tmp, 'temporal');
  writeFileSync(launcher, `#!/bin/sh\nGOGC=400 GOMEMLIMIT=1GiB exec '${binary}' "$@"`, { mode: 0o755 });
  globalThis.temporalServer = await startDevServer({ binary: launcher, port: await freePort(), settings: SETTINGS });
  Object.assign(process.env, {
    CYBERINE_TEST_TMP: tmp,
    CYBERINE_TEST_ADDRESS: globalThis.temporalServer.address,
    CYBERINE_HOME: join(tmp, 'home'),
    CYBERINE_SERVER_IDLE_SECONDS: '1',
    // For the tests' plain Temporal clients, on a machine that has a proxy.
    no_grpc_proxy: '127.0.0.1',
    TEMPORAL_CLI_PATH: binary,
    TEMPORAL_CONFIG_FILE: join(tmp, 'no-such.toml'),
  });
}
