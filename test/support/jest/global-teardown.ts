import { rmSync } from 'node:fs';

export default async function teardown() {
  await globalThis.temporalServer.stop('SIGKILL');
  rmSync(process.env.CYBERINE_TEST_TMP, { recursive: true, force: true, maxRetries: 5 });
}
