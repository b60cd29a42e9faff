import { spawnSync } from 'node:child_process';
import { rmSync } from 'node:fs';

export default async function teardown() {
  await globalThis.temporalServer.stop('SIGKILL');
  // rm is much quicker than Node on so many small files. Node then retries what a stopping process still wrote to.
  spawnSync('rm', ['-rf', process.env.CYBERINE_TEST_TMP]);
  rmSync(process.env.CYBERINE_TEST_TMP, { recursive: true, force: true, maxRetries: 5 });
}
