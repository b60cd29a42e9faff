import { IllegalStateError } from '@temporalio/common';
import { DefaultLogger, type LogEntry, type LogLevel, makeTelemetryFilterString, Runtime } from '@temporalio/worker';
import { RUN_DURATION } from '../activities/support/metrics';
import { logScrubber } from '../activities/support/secrets';

export interface RuntimeSettings {
  /** Default: `INFO`. */
  logLevel?: LogLevel;
  /** Serves Prometheus metrics at `/metrics`. */
  metricsPort?: number;
}

/** Temporal has one runtime for each process. One that the program has installed already stays as it is. */
export function installRuntime({ logLevel = 'INFO', metricsPort }: RuntimeSettings): void {
  const histogramBucketOverrides = { [RUN_DURATION.name]: RUN_DURATION.buckets };
  try {
    Runtime.install({
      logger: new DefaultLogger(logLevel, writeJson),
      // The SDK's own handler would stop all queues at once, and a drain needs them stopped in order.
      shutdownSignals: [],
      telemetryOptions: {
        logging: { filter: makeTelemetryFilterString({ core: 'WARN', other: 'ERROR' }), forward: {} },
        ...(metricsPort && {
          metrics: { prometheus: { bindAddress: `0.0.0.0:${metricsPort}`, histogramBucketOverrides } },
        }),
      },
    });
  } catch (error) {
    if (!(error instanceof IllegalStateError)) throw error;
    if (metricsPort) throw new Error("metricsPort comes too late: Temporal's runtime is installed.", { cause: error });
  }
}

/** Writes a line of the log without the runtime, since asking for its logger too early would install a default one. */
export function logJson(level: LogLevel, message: string, meta?: object): void {
  writeJson({ level, message, meta, timestampNanos: BigInt(Date.now()) * 1_000_000n });
}

function writeJson({ level, message, meta, timestampNanos }: LogEntry): void {
  const time = new Date(Number(timestampNanos / 1_000_000n)).toISOString();
  const scrubLog = logScrubber();
  const readable = (name: string, value: unknown) => {
    // A task token lets its holder complete the activity.
    if (name === 'taskToken') return undefined;
    if (value instanceof Error) return scrubLog(`${value.name}: ${value.message}`);
    if (typeof value === 'string') return scrubLog(value);
    return typeof value === 'bigint' ? String(value) : value;
  };
  process.stderr.write(`${JSON.stringify({ time, level, message, ...meta }, readable)}\n`);
}
