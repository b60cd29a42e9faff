import { cyberine } from '../support/processes';
import { address, atDepthTwo, byTask, call, delegate, rig } from '../support/rig';
import { until } from '../support/wait';

const cli = (...args) => cyberine(args, { env: { TEMPORAL_ADDRESS: address } });
const count = (request, text) => request.messages.filter(({ content }) => content === text).length;

test('steering reaches an agent at depth 2 before its next turn, once, through a repeat and a retry', async () => {
  let grandchild;
  const attempts = [{ status: 503 }, call('list_dir')];
  const steer = async () => {
    await until(() => grandchild);
    await grandchild.steer('Use tabs.', { id: 'one' });
    await grandchild.steer('Use tabs.', { id: 'one' });
    return call('list_dir');
  };
  const failOnce = () => attempts.shift();
  const { start, client, asked } = await rig(atDepthTwo(['list_dir'], [steer, failOnce, 'Done.']));
  const run = await start('root');
  grandchild = client.attach(`${run.id}/1.1/1.1`);
  await run.result();

  expect(asked('grandchild').map((request) => count(request, 'Use tabs.'))).toEqual([0, 1, 1, 1]);
  expect(asked('grandchild')[1].last).toBe('Use tabs.');
});

test('steering that comes during the final answer gets another turn, and after the end it is refused', async () => {
  let run;
  const answer = async () => (await cli('steer', (await until(() => run)).id, 'Also the docs.'), 'Done.');
  const { start } = await rig(byTask({ root: [answer, ({ last }) => `Did: ${last}`] }));
  run = await start('root');

  expect((await run.result()).text).toBe('Did: Also the docs.');
  await expect(run.steer('Late.')).rejects.toThrow('has ended');
});

test('steering that is empty is refused, and that no turn could read is reported', async () => {
  let run;
  let refusal;
  const steer = async () => {
    refusal = await (await until(() => run)).steer(' ').catch(({ message }) => message);
    await run.steer('Unread.');
    return delegate('child');
  };
  const { start } = await rig(byTask({ root: [steer] }));
  run = await start('root', { budget: { maxTotalTokens: 1 } });

  expect(await run.result()).toMatchObject({ status: 'budget_exceeded', undelivered: ['Unread.'] });
  expect(refusal).toMatch(/not empty/);
});

test('steering that a cancel kept from being read is reported', async () => {
  let run;
  const steer = async () => (await (await until(() => run)).steer('Read.'), call('list_dir'));
  const { start, model } = await rig(byTask({ root: [steer, { fault: 'hang' }] }));
  run = await start('root');
  await until(() => model.received === 2);
  await run.steer('Unread.', { id: 'one' });
  await run.steer('Unread.', { id: 'one' });
  await run.cancel();

  expect(await run.result()).toMatchObject({ status: 'cancelled', undelivered: ['Unread.'] });
});
