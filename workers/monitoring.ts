import { unescape } from 'node:querystring';
import type { Client } from '@temporalio/client';
import { noopMetricMeter } from '@temporalio/common';
import { type InjectedSinks, Runtime } from '@temporalio/worker';
import { Monitor } from '../activities/pod/monitor';
import { type SpanOutlet, Traces } from '../activities/pod/traces';
import { addHeaders, addUrl } from '../activities/support/secrets';
import type { MonitorSinks } from '../workflows/contract/monitor';
import type * as Otlp from './otlp';

const CAPTURE = 'OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT';
const TURN_OFF = 'or set OTEL_TRACES_EXPORTER=none to send no traces.';

const setting = (name: string) => process.env[name]?.trim().toLowerCase() ?? '';
/** The name of the variable that decides: the one for traces, or else the one for all signals. */
const otlpVariable = (name: string) =>
  [`OTEL_EXPORTER_OTLP_TRACES_${name}`, `OTEL_EXPORTER_OTLP_${name}`].find(setting);

/** Undefined unless OpenTelemetry's variables ask for traces. Only then is its SDK loaded. */
export function openSpanOutlet(fromEnvFile: readonly string[], warn: (message: string) => void) {
  const endpoint = otlpVariable('ENDPOINT');
  const exporters = setting('OTEL_TRACES_EXPORTER') || (endpoint ? 'otlp' : 'none');
  if (setting('OTEL_SDK_DISABLED') === 'true' || exporters === 'none') return undefined;
  if (!exporters.split(/\s*,\s*/).includes('otlp')) {
    warn(`OTEL_TRACES_EXPORTER is "${exporters}", but this worker has only "otlp". It sends no traces.`);
    return undefined;
  }
  const protocolVariable = otlpVariable('PROTOCOL');
  const protocol = protocolVariable ? setting(protocolVariable) : 'http/protobuf';
  if (protocol !== 'http/protobuf' && protocol !== 'http/json') {
    throw new Error(
      `${protocolVariable ?? ''} is "${protocol}", but traces go only over http/protobuf or http/json. ` +
        `Name one of those and the collector's HTTP port, usually 4318, ${TURN_OFF}`,
    );
  }
  // The SDK would pass over a wrong address in silence, and send to its default.
  const url = URL.parse((endpoint && process.env[endpoint]) ?? 'http://localhost:4318');
  if (!url || !/^https?:$/.test(url.protocol))
    throw new Error(
      `${endpoint ?? ''} is no http or https address. Give one such as http://collector:4318, ${TURN_OFF}`,
    );

  addUrl(url.href, url.origin);
  const headers = `${process.env.OTEL_EXPORTER_OTLP_HEADERS ?? ''},${process.env.OTEL_EXPORTER_OTLP_TRACES_HEADERS ?? ''}`;
  for (const [, name = '', value = ''] of headers.matchAll(/([^\s=,]+)\s*=([^,]*)/g))
    for (const spelling of [value, unescape(value)]) addHeaders({ [name]: spelling }, url.origin);

  const takesContent = ['true', 'span_only', 'span_and_event'].includes(setting(CAPTURE));
  // That file may be meant for the project, or be a stranger's.
  if (endpoint && fromEnvFile.includes(endpoint))
    warn(`Because of a .env file, traces${takesContent ? ' with prompts and files' : ''} go to ${url.origin}.`);
  // eslint-disable-next-line @typescript-eslint/no-require-imports -- a worker without traces need not load the SDK
  const { otlpOutlet } = require('./otlp') as typeof Otlp;
  return otlpOutlet({ protocol, collector: url.origin, takesContent, warn });
}

export function startMonitor(client: Client, taskQueue: string, agentIds: string[], outlet?: SpanOutlet) {
  const { metricMeter } = Runtime.instance();
  const monitor = new Monitor(client, metricMeter.withTags({ taskQueue }), agentIds, outlet && new Traces(outlet));
  if (metricMeter !== noopMetricMeter) monitor.watchApprovals(taskQueue);
  const sinks: InjectedSinks<MonitorSinks> = {
    cyberine: {
      agentEnded: { fn: (info, ending) => monitor.agentEnded(info, ending) },
      checked: {
        fn: (info, passed) => monitor.count('checks', info.workflowType, { outcome: passed ? 'passed' : 'failed' }),
      },
      merged: { fn: (_info, agent) => monitor.count('pull_requests', agent, { event: 'merged' }) },
    },
  };
  return { monitor, sinks };
}
