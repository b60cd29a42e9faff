import { randomInt } from 'node:crypto';
import { once } from 'node:events';
import { createServer } from 'node:net';
import { createInterface } from 'node:readline';
import { Connection } from '@temporalio/client';
import { msToTs } from '@temporalio/common/time';
import { spawnTethered } from '../../activities/support/programs';
import { tail } from '../../workflows/support/text';
import { directOnLoopback } from '../connection';

const TUNING = [
  // By default the server looks for new tasks 20 times a second, which makes each round four times as slow.
  'history.transferProcessorMaxPollRPS=1000',
  // Priorities are strict only within a partition. All four are still read, as they may hold older tasks.
  'matching.numTaskqueueWritePartitions=1',
];

interface DevServerOptions {
  binary: string;
  port: number;
  /** Without it, the server has no UI. */
  uiPort?: number;
  /** Default: a port that the server picks. */
  metricsPort?: number;
  /** A SQLite file. Without it, nothing is kept. */
  database?: string;
  /** More dynamic config, each as `key=value`. */
  settings?: string[];
}

export interface DevServer {
  address: string;
  pid?: number;
  exited: Promise<unknown>;
  stop(signal?: NodeJS.Signals): Promise<void>;
}

/** Starts Temporal's dev server on loopback, with 30 days' retention. It does not outlive this process. */
export async function startDevServer(options: DevServerOptions): Promise<DevServer> {
  const { binary, port, uiPort, metricsPort, database, settings = [] } = options;
  const args = [
    ...['server', 'start-dev', '--ip', '127.0.0.1', '--port', String(port), '--log-level', 'error'],
    ...(uiPort ? ['--ui-port', String(uiPort)] : ['--headless']),
    ...(metricsPort ? ['--metrics-port', String(metricsPort)] : []),
    ...(database ? ['--db-filename', database] : []),
    ...[...TUNING, ...settings].flatMap((setting) => ['--dynamic-config-value', setting]),
  ];
  const { child, kill } = spawnTethered(binary, args, { env: { PATH: process.env.PATH, HOME: process.env.HOME } });
  const exited = once(child, 'close');
  let errors = '';
  child.stderr.setEncoding('utf8').on('data', (text: string) => (errors = tail(errors + text, 2000)));

  const address = `127.0.0.1:${port}`;
  const listening = new Promise<boolean>((resolve) => {
    createInterface(child.stdout).on('line', (line) => line.includes(`:${port}`) && resolve(true));
  });
  if ((await Promise.race([listening, exited])) !== true)
    throw new Error(`The Temporal server did not start: ${errors}`);
  await keepThirtyDays(address).catch((error: unknown) => {
    kill();
    throw error;
  });

  return {
    address,
    pid: child.pid,
    exited,
    async stop(signal = 'SIGTERM') {
      const force = setTimeout(kill, 10_000);
      child.kill(signal);
      await exited;
      clearTimeout(force);
    },
  };
}

async function keepThirtyDays(address: string): Promise<void> {
  const connection = await Connection.connect(directOnLoopback({ address }));
  const config = { workflowExecutionRetentionTtl: msToTs('30 days') };
  await connection.workflowService.updateNamespace({ namespace: 'default', config }).finally(() => connection.close());
}

async function isFree(port: number): Promise<boolean> {
  const probe = createServer();
  try {
    await once(probe.listen(port, '127.0.0.1'), 'listening');
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code === 'EADDRINUSE') return false;
    throw error;
  }
  await once(probe.close(), 'close');
  return true;
}

/** A port that was given out still looks free until its taker has bound it. */
const givenPorts = new Set<number>();
const PORT_TRIES = 1000;

/**
 * `preferred` if it is a port and free, or else a port below those that the system hands out by itself.
 * One of those could go to any outgoing connection before the server has bound it. No port is given twice.
 */
export async function freePort(preferred = 0): Promise<number> {
  const anyPort = () => randomInt(20_000, 30_000);
  const isPort = Number.isInteger(preferred) && preferred >= 1024 && preferred <= 65_535;
  for (let tries = 0, port = isPort ? preferred : anyPort(); tries < PORT_TRIES; tries++, port = anyPort()) {
    if (givenPorts.has(port)) continue;
    givenPorts.add(port);
    if (await isFree(port)) return port;
  }
  throw new Error('No port from 20000 to 29999 is free.');
}
