import { replayHistories } from '../../workers/replay';
import { AGENT, byTask, call, delegate, echo, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { collect, expire, HANG, innermost, outcome, replay } from '../views/helpers';

const LIST = call('list_dir');
/** Every round ends its Temporal run. */
const worker = { continueAsNew: { events: 1 } };

test('events, the report, exports and forks see one agent through continue-as-new, a child too', async () => {
  const { start, client, model, asked } = await rig(
    byTask({ root: [LIST, delegate('child', ['list_dir']), echo], child: [LIST, 'Found.'] }),
    { worker },
  );
  const run = await start('root');
  const events = (await collect(run.events())).map(innermost);
  const result = await run.result();

  const told = (type) => events.filter((event) => event.type === type).map((e) => e.turnIndex ?? e.task);
  expect(told('runStart')).toEqual(['root', 'child']);
  expect(told('turnEnd')).toEqual([1, 1, 2, 2, 3]);
  expect((await collect(run.events())).map(innermost)).toEqual(events);
  const report = await run.report();
  expect(report).toMatchObject({ ...result, rounds: 2, children: [{ rounds: 1, text: 'Found.' }] });
  expect(report.usage.inputTokens).toBe(model.billed.inputTokens);
  expect((await run.transcript()).map(({ role }) => role).join()).toBe('user,assistant,tool,assistant,tool,assistant');
  await until(async () => (await client.list())[0]?.status === 'completed');
  expect(await client.list()).toMatchObject([{ id: run.id, task: 'root', startedAt: report.startedAt }]);

  const exported = await run.exportHistories();
  expect((await replayHistories(exported)).map(({ error }) => error)).toEqual(Array(5).fill(undefined));
  expect(outcome(await replay(await run.exportCassette()))).toEqual(outcome(result));

  const fork = await client.start(AGENT, { task: '', from: { id: run.id, turn: 3 } });
  expect(await fork.result()).toMatchObject({ text: 'Found.', usage: { inputTokens: 100 } });
  expect(asked('root')[3].messages.slice(0, -1)).toEqual(asked('root')[2].messages);

  await expire(run.id, exported.histories[0].runId);
  expect(await run.report()).toMatchObject({ historyMissing: true, usage: result.usage });
  expect((await collect(run.events()))[1].type).toBe('historyGap');
  await expect(run.exportCassette()).rejects.toThrow('incomplete');
});

test('a cancel reaches a continued child of a continued root, and the total is what was billed', async () => {
  const { start, model, asked } = await rig(
    byTask({ root: [LIST, delegate('child', ['list_dir'])], child: [LIST, HANG] }),
    { worker },
  );
  const run = await start('root');
  const events = collect(run.events());
  await until(() => asked('child').length === 2);
  await run.cancel();
  const result = await run.result();

  const { calls, ...billed } = model.billed;
  expect(result).toMatchObject({ status: 'cancelled', usage: billed, unmeteredCalls: model.requests.length - calls });
  const endings = (await events).map(innermost).filter(({ type }) => type === 'runEnd');
  expect(endings).toMatchObject([{ result: { status: 'cancelled', rounds: 1 } }, { result }]);
});

test('a follow-up has the conversation of a run that was stopped while it continued as new', async () => {
  let terminated;
  const terminateAtFirstCopy = ({ info }) => ({
    inbound: {
      async execute(input, next) {
        if (info.activityType === 'copyTranscript') {
          await (terminated ??= temporal.workflow.getHandle(info.workflowExecution.workflowId).terminate());
        }
        return next(input);
      },
    },
  });
  const { start, client, model } = await rig([LIST, 'Done.'], {
    worker: { ...worker, interceptors: { worker: { activity: [terminateAtFirstCopy] } } },
  });
  const { id } = await start('First.');
  await until(() => terminated);
  await (await client.start(AGENT, { task: 'Second.', from: { id } })).result();

  expect(model.requests[1].messages.map(({ role }) => role).join()).toBe('system,user,assistant,tool,user');
});
