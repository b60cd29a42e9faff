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

const setting = (name: string) => process.env[name]?.trim().toLowerCase() ?? '';
/** The name of the variable that decides: the one for traces, or else the one for all signals. */
const otlpVariable = (name: string) =>
  [`OTEL_EXPORTER_OTLP_TRACES_${name}`, `OTEL_EXPORTER_OTLP_${name}`].find(setting);

/** Undefined unless OpenTelemetry's variables ask for traces. Only then is its SDK loaded. */
export function openSpanOutlet(fromEnvFile: readonly string[], warn: (message: string) => void) {
  const endpoint = otlpVariable('ENDPOINT');
  const exporters = setting('OTEL_TRACES_EXPORTER') || (endpoint ? 'otlp' : 'none');
  if (setting('OTEL_SDK_DISABLED') === 'true' || exporters === 'none') return undefined;
  // A platform may give these variables to every program, so one that does not suit must not keep a worker from starting.
  const doWithout = (why: string): undefined => {
    warn(`This worker sends no traces. ${why}`);
  };
  if (!exporters.split(/\s*,\s*/).includes('otlp'))
    return doWithout(`OTEL_TRACES_EXPORTER is "${exporters}", and it has only "otlp".`);
  const protocolVariable = otlpVariable('PROTOCOL');
  const protocol = protocolVariable ? setting(protocolVariable) : 'http/protobuf';
  if (protocol !== 'http/protobuf' && protocol !== 'http/json') {
    return doWithout(
      `${protocolVariable ?? ''} is "${protocol}". Name http/protobuf or http/json, and the collector's HTTP port.`,
    );
  }
  // The SDK would pass over a wrong address in silence, and send to its default.
  const url = URL.parse((endpoint && process.env[endpoint]) ?? 'http://localhost:4318');
  if (!url || !/^https?:$/.test(url.protocol))
    return doWithout(`${endpoint ?? ''} is no http or https address, such as http://collector:4318.`);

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
