// Passes a forge's signed webhooks on as `poke`, so that tickets react at once. A lost one only delays them.
//
//   WEBHOOK_SECRET=... PORT=8080 TEMPORAL_ADDRESS=127.0.0.1:7233 node receiver.mjs
//
// Give the forge the same secret, and JSON as the content type. It listens on loopback, for a proxy that ends TLS,
// unless HOST says otherwise. TASK_QUEUE names the fleet's queue if that is not `cyberine`.
import { createHash, createHmac, timingSafeEqual } from 'node:crypto';
import { createServer } from 'node:http';
import { Client, Connection } from '@temporalio/client';
import { AgentClient } from 'cyberine-loop/client';

const MAX_BYTES = 5_000_000;
const { WEBHOOK_SECRET: secret, HOST = '127.0.0.1', PORT = 8080, TASK_QUEUE: taskQueue } = process.env;
if (!secret) throw new Error('Set WEBHOOK_SECRET.');

const { TEMPORAL_ADDRESS: address, TEMPORAL_NAMESPACE: namespace } = process.env;
const connection = await Connection.connect({ address, channelArgs: { 'grpc.enable_http_proxy': 0 } });
const agents = new AgentClient(new Client({ connection, namespace }), { taskQueue });

/** Digests have one length, so the time that this takes tells nothing of the expected text. */
const isSame = (...texts) => timingSafeEqual(...texts.map((text) => createHash('sha256').update(text).digest()));

/** GitHub and Gitea sign the body. GitLab sends the secret itself. */
function isSigned(headers, body) {
  const hmac = createHmac('sha256', secret).update(body).digest('hex');
  const expected = { 'x-hub-signature-256': `sha256=${hmac}`, 'x-gitea-signature': hmac, 'x-gitlab-token': secret };
  return Object.entries(expected).some(([name, value]) => isSame(headers[name] ?? '', value));
}

/** The addresses or ids of the repository's tender, and of the tickets that the event may concern. */
async function concerned(event) {
  const repo = event.repository?.html_url ?? event.project?.web_url;
  if (!repo) return [];
  const subject = event.pull_request ?? event.merge_request ?? event.issue ?? event.object_attributes;
  const url = subject?.html_url ?? subject?.url;
  if (/\/(issues|work_items|pulls?|merge_requests)\/\d+/.test(url)) return [repo, url];

  // A push or a CI result names a commit, and perhaps its branch. Any branch but an issue's own may be a base.
  const ci = event.check_run?.check_suite ?? event.check_suite ?? event.workflow_run ?? event.workflow_job;
  const branch = ci?.head_branch ?? event.branches?.[0]?.name ?? event.object_attributes?.ref ?? event.ref;
  const [, issue] = /\bcyberine\/issue-(\d+)$/.exec(branch) ?? [];
  if (issue) return [repo, `${repo}/issues/${issue}`];
  const open = await agents.tickets({ status: 'running', limit: Infinity });
  const isHere = ({ requestUrl }) => requestUrl?.toLowerCase().startsWith(`${repo.toLowerCase()}/`);
  return [repo, ...open.filter(isHere).map(({ id }) => id)];
}

/** Gives the status of the answer. */
async function receive(request) {
  if (request.method !== 'POST') return 405;
  const chunks = [];
  let bytes = 0;
  for await (const chunk of request.iterator({ destroyOnReturn: false })) {
    if ((bytes += chunk.length) > MAX_BYTES) return 413;
    chunks.push(chunk);
  }
  const body = Buffer.concat(chunks);
  if (!isSigned(request.headers, body)) return 401;
  if (!request.headers['content-type']?.startsWith('application/json')) return 415;
  // The address of a request also finds the issue's ticket that has opened it.
  for (const target of await concerned(JSON.parse(body))) await (await agents.findTicket(target))?.poke();
  return 204;
}

const server = createServer(async (request, response) => {
  const status = await receive(request).catch((error) => {
    console.error(error.message);
    return error instanceof SyntaxError ? 400 : 503;
  });
  response.writeHead(status, { connection: 'close' }).end();
});
server.listen(Number(PORT), HOST, () => console.log(`Listening on port ${server.address().port}`));
