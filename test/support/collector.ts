import { once } from 'node:events';
import { createServer } from 'node:http';
import { buffer } from 'node:stream/consumers';
import { defer } from './rig';

const valueOf = ({ arrayValue, intValue, ...rest }) =>
  arrayValue?.values.map(valueOf) ?? (intValue === undefined ? Object.values(rest)[0] : Number(intValue));
const recordOf = (attributes) => Object.fromEntries(attributes.map(({ key, value }) => [key, valueOf(value)]));

/** An OTLP collector on loopback. It reads the spans of JSON requests. While `status` is 0, it never answers. */
export async function collector() {
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    state.requests.push({ url: request.url, headers: request.headers, body });
    if (state.status === 0) return;
    if (state.status === 200 && request.headers['content-type'] === 'application/json') {
      for (const { resource, scopeSpans } of JSON.parse(body).resourceSpans)
        for (const span of scopeSpans.flatMap(({ spans }) => spans)) {
          const [start, end] = [span.startTimeUnixNano, span.endTimeUnixNano].map((nanos) => Number(nanos) / 1e6);
          state.spans.push({ ...span, ...recordOf(span.attributes), start, end, of: recordOf(resource.attributes) });
        }
    }
    response.writeHead(state.status).end();
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  defer(() => server.close().closeAllConnections());
  const url = `http://127.0.0.1:${server.address().port}`;
  const state = {
    url,
    status: 200,
    requests: [],
    spans: [],
    env: { OTEL_EXPORTER_OTLP_ENDPOINT: url, OTEL_EXPORTER_OTLP_PROTOCOL: 'http/json' },
    named: (start) => state.spans.filter(({ name }) => name.startsWith(start)),
    text: () => state.requests.map(({ body }) => body.toString()).join(),
    /** The spans below one, by default the roots, as indented lines in the order in which they ended. */
    outline: (parent = undefined, indent = '') =>
      state.spans
        .filter(({ parentSpanId }) => parentSpanId === parent)
        .sort((a, b) => a.end - b.end)
        .flatMap((span) => [
          `${indent}${span.name}${span['error.type'] ? ` (${span['error.type']})` : ''}`,
          ...state.outline(span.spanId, `${indent}  `),
        ]),
  };
  return state;
}
