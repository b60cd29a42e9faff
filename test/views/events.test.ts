import { atDepthTwo, bash, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { collect, gate, innermost } from './helpers';

const own = (events) => events.map(({ type }) => type).filter((type) => type !== 'subagentEvent');
const nested = (events) => events.filter(({ type }) => type === 'subagentEvent').map(({ event }) => event);
const DELEGATING = [
  ...['runStart', 'turnStart', 'messageEnd', 'toolStart', 'subagentStart', 'subagentEnd', 'toolEnd', 'turnEnd'],
  ...['turnStart', 'messageEnd', 'turnEnd', 'runEnd'],
];

test('events come in order and nested at each depth, and the same to one who comes late with no worker', async () => {
  const permissions = [{ tool: 'run_bash', action: 'ask' }];
  const { start, stop, client } = await rig(atDepthTwo(['run_bash'], [bash('echo hi'), 'Found.']), {
    agent: { permissions },
  });
  const run = await start('root');
  const heard = [];
  run.on('runStart', () => heard.push('unsubscribed'))();
  run.on('turnEnd', ({ turnIndex, usage }) => heard.push([turnIndex, usage.inputTokens]));
  run.on('runEnd', ({ result }) => heard.push(result.text));
  const live = [];
  for await (const event of run.events()) {
    live.push(event);
    if (innermost(event).type === 'permissionRequest') await run.approve(innermost(event).request.id);
  }
  const result = await run.result();

  expect(heard).toEqual([[1, 100], [2, 100], 'Found.']);
  expect(own(live)).toEqual(DELEGATING);
  expect(own(nested(live))).toEqual(DELEGATING);
  expect(own(nested(nested(live)))).toEqual([
    ...['runStart', 'turnStart', 'messageEnd', 'toolStart', 'permissionRequest', 'permissionDecision', 'toolEnd'],
    ...['turnEnd', 'turnStart', 'messageEnd', 'turnEnd', 'runEnd'],
  ]);
  const between = live.slice(
    5,
    live.findIndex(({ type }) => type === 'subagentEnd'),
  );
  expect(between.map(({ event }) => event)).toEqual(nested(live));
  expect(nested(nested(live))[0]).toMatchObject({ runId: `${run.id}/1.1/1.1`, task: 'grandchild' });
  expect(live.at(-1).result).toEqual(result);

  await stop();
  expect(await collect(client.attach(run.id).events())).toEqual(live);
});

test('text in progress is shown, is reset when its turn is retried, and watching adds nothing to history', async () => {
  const [retry, next] = [gate(), gate('Done.')];
  let attempts = 0;
  const llm = {
    async complete(_request, { onText }) {
      if (++attempts === 1) {
        onText('A false start');
        await retry.step();
        throw new Error('The stream broke.');
      }
      onText('Do');
      return { content: await next.step(), toolCalls: [] };
    },
  };
  const { start } = await rig([], { agent: { llm } });
  const run = await start();
  const seen = [];
  run.on('textProgress', ({ text }) => seen.push(text));
  run.on('turnError', ({ error }) => seen.push(`error: ${error}`));
  run.on('messageEnd', ({ message }) => seen.push(`end: ${message.content}`));
  await until(() => seen.length > 0);

  const length = async () => (await temporal.workflow.getHandle(run.id).describe()).historyLength;
  const before = await length();
  for await (const event of run.events({ liveText: true })) if (event.type === 'textProgress') break;
  await Promise.all([run.report(), run.transcript(), run.approvals()]);
  expect(await length()).toBe(before);

  retry.open();
  await until(() => seen.includes('Do'));
  next.open();
  await run.result();
  expect(seen).toEqual(['A false start', '', 'error: The stream broke.', 'Do', 'end: Done.']);
});
