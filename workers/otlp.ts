// The only file that loads OpenTelemetry's SDK, which reads most of its variables itself. It registers nothing globally.
import { hostname } from 'node:os';
import { setTimeout as sleep } from 'node:timers/promises';
import { ROOT_CONTEXT, SpanKind, SpanStatusCode, trace } from '@opentelemetry/api';
import { OTLPTraceExporter as JsonExporter } from '@opentelemetry/exporter-trace-otlp-http';
import { OTLPTraceExporter as ProtobufExporter } from '@opentelemetry/exporter-trace-otlp-proto';
import { defaultResource, detectResources, envDetector, resourceFromAttributes } from '@opentelemetry/resources';
import { BasicTracerProvider, BatchSpanProcessor, type SpanExporter } from '@opentelemetry/sdk-trace-base';
import type { SpanOutlet } from '../activities/pod/traces';
import { VERSION } from '../activities/support/package-paths';

const FLUSH_MS = 2000;

interface OtlpOptions extends Pick<SpanOutlet, 'takesContent'> {
  protocol: 'http/protobuf' | 'http/json';
  /** For the log. */
  collector: string;
  warn: (message: string) => void;
}

export function otlpOutlet({ protocol, collector, takesContent, warn }: OtlpOptions): SpanOutlet {
  let isAway = false;
  /** Tells of an outage once. `failure` is left out when the collector has taken a batch. */
  function note(failure?: string): void {
    if (failure && !isAway)
      warn(`The collector at ${collector} takes no traces (${failure}). Runs go on without them.`);
    isAway = failure !== undefined;
  }
  const otlp = protocol === 'http/json' ? new JsonExporter() : new ProtobufExporter();
  const exporter: SpanExporter = {
    export: (spans, done) =>
      otlp.export(spans, (result) => {
        const { code, message }: Partial<NodeJS.ErrnoException> = result.error ?? {};
        note(result.error && (code ?? message));
        done(result);
      }),
    shutdown: () => otlp.shutdown(),
  };
  const own = {
    'service.name': 'cyberine',
    'service.version': VERSION,
    'host.name': hostname(),
    'process.pid': process.pid,
  };
  // The SDK takes no ids as arguments, but asks for them while it starts a span.
  let next = { traceId: '', spanId: '' };
  const provider = new BasicTracerProvider({
    resource: defaultResource()
      .merge(resourceFromAttributes(own))
      .merge(detectResources({ detectors: [envDetector] })),
    idGenerator: { generateTraceId: () => next.traceId, generateSpanId: () => next.spanId },
    spanProcessors: [new BatchSpanProcessor(exporter)],
  });
  const tracer = provider.getTracer('cyberine-loop', VERSION);

  /** A root that is never ended shows what the sampler says of this trace, which is the same on every pod. */
  function under(spanId: string) {
    const root = tracer.startSpan('', {}, ROOT_CONTEXT).spanContext();
    return trace.setSpanContext(ROOT_CONTEXT, { ...root, spanId });
  }
  return {
    takesContent,
    send({ name, traceId, spanId, parentId, startedAt, endedAt = new Date(), isClient, errorType, attributes }) {
      next = { traceId, spanId };
      const kind = isClient ? SpanKind.CLIENT : SpanKind.INTERNAL;
      const options = { kind, startTime: startedAt, attributes: { ...attributes, 'error.type': errorType } };
      const span = tracer.startSpan(name, options, parentId ? under(parentId) : ROOT_CONTEXT);
      if (errorType) span.setStatus({ code: SpanStatusCode.ERROR });
      span.end(endedAt);
    },
    async close() {
      const late = sleep(FLUSH_MS, `no answer within ${FLUSH_MS / 1000} s`, { ref: false });
      const failure = await Promise.race([provider.shutdown().catch(() => undefined), late]);
      if (failure) note(failure);
    },
  };
}
