import { Client, Connection } from '@temporalio/client';
import { AgentClient } from '../../client';
import { GRPC } from '../../client/support/service-errors';
import { freePort, startDevServer } from '../../workers/embedded/dev-server';
import { AGENT, defer } from '../support/rig';
import { until } from '../support/wait';

test('waiting for more results than the server allows open polls loses none', async () => {
  const settings = ['frontend.namespaceCount=1'];
  const server = await startDevServer({ binary: process.env.TEMPORAL_CLI_PATH, port: await freePort(), settings });
  defer(() => server.stop('SIGKILL'));
  let refusals = 0;
  // In place of the SDK's own retries, which give up only after some 40 s.
  const countRefusals = (options, nextCall) => {
    const call = nextCall(options);
    const start = call.start.bind(call);
    call.start = (metadata, listener) =>
      start(metadata, {
        onReceiveMetadata: (received) => listener.onReceiveMetadata(received),
        onReceiveMessage: (message) => listener.onReceiveMessage(message),
        onReceiveStatus(status) {
          if (status.code === GRPC.resourceExhausted) refusals++;
          listener.onReceiveStatus(status);
        },
      });
    return call;
  };
  const connection = Connection.lazy({ address: server.address, interceptors: [countRefusals] });
  defer(() => connection.close());
  const client = new Client({ connection });

  const ids = ['a', 'b', 'c'];
  for (const workflowId of ids)
    await client.workflow.start(AGENT, { workflowId, taskQueue: 'q', args: [{ task: 't' }] });
  const results = Promise.all(ids.map((id) => new AgentClient(client).attach(id).result()));
  await Promise.race([results, until(() => refusals >= 2)]);
  for (const id of ids) await client.workflow.getHandle(id).terminate();

  expect((await results).map(({ status }) => status)).toEqual(['terminated', 'terminated', 'terminated']);
});
