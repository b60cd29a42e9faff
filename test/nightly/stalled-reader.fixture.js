// Reads a run's events until every agent has begun a turn, stalls until it is told to go on, and reports what it held.
const { once } = require('node:events');
const { Client, Connection } = require('@temporalio/client');
const { AgentClient } = require('../../dist/client');

async function memory() {
  for (let pass = 0; pass < 3; pass++) await new Promise((resolve) => setImmediate(resolve, global.gc()));
  const { heapUsed, external } = process.memoryUsage();
  return heapUsed + external;
}

async function main([address, id, agents]) {
  const client = new Client({ connection: await Connection.connect({ address }) });
  const events = [];
  let [begun, held] = [0, 0];
  for await (const event of new AgentClient(client).attach(id).events()) {
    events.push(event);
    if ((event.event ?? event).type !== 'turnStart' || ++begun !== Number(agents)) continue;
    const before = await memory();
    process.send('stalled');
    await once(process, 'message');
    held = (await memory()) - before;
  }
  process.send({ held, events }, () => process.exit());
}

void main(process.argv.slice(2));
