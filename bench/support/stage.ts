import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { startScriptedModel } from '../../test/support/scripted-model';
import { directOnLoopback } from '../../workers/connection';
import { temporalBinary } from '../../workers/embedded/binary';
import { freePort, startDevServer } from '../../workers/embedded/dev-server';
import { FILE, FILE_TEXT, type Script } from './script';
import { serverMeter } from './server-meter';

export interface Options {
  quick: boolean;
  skipPeer: boolean;
  /** Left out: each row's own number. */
  repeats?: number;
  /** Where our worker writes its CPU profiles. */
  cpuProf?: string;
}

export type Stage = Awaited<ReturnType<typeof openStage>>;

/** What all contenders share: one Temporal server, one scripted endpoint, one client and one workspace. */
export async function openStage(options: Options, settings: string[] = []) {
  const metricsPort = await freePort();
  const server = await startDevServer({
    binary: await temporalBinary(),
    port: await freePort(),
    metricsPort,
    settings,
  });
  const connection = await Connection.connect(directOnLoopback({ address: server.address }));
  const root = realpathSync(mkdtempSync(join(tmpdir(), 'cy-bench-')));
  const workspace = join(root, 'workspace');
  mkdirSync(workspace);
  writeFileSync(join(workspace, FILE), FILE_TEXT);

  const stage = {
    ...options,
    root,
    workspace,
    address: server.address,
    client: new Client({ connection }),
    server: serverMeter(server.pid, metricsPort),
    /** The row that is running. */
    row: '',
    /** The list of members of a cgroup that new workers join. */
    cgroup: undefined as string | undefined,
    /** What the endpoint answers. Each row sets its own. */
    script: undefined as Script | undefined,
    model: await startScriptedModel((request) => stage.script?.(request), { keepRequests: false }),
    /** Run when the row has ended. */
    cleanups: [] as (() => Promise<unknown>)[],
    async close() {
      await stage.model.close();
      await connection.close();
      await server.stop();
      rmSync(root, { recursive: true, force: true });
    },
  };
  return stage;
}
