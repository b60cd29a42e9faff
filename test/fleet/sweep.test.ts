import { randomUUID } from 'node:crypto';
import { Client } from '@temporalio/client';
import { Calls } from '../../activities/pod/calls';
import { OpenRuns } from '../../activities/pod/open-runs';
import { sourceRepo } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { call, defer, rig, temporal } from '../support/rig';
import { until } from '../support/wait';

/** A pod that holds so many runs. No worker takes their tasks, so they all wait. */
async function podWith(count) {
  let asked = 0;
  const describe = (input, next) => (asked++, next(input));
  const client = new Client({ connection: temporal.connection, interceptors: { workflow: [{ describe }] } });
  const freed = [];
  const onRelease = async (runKey) => freed.push(runKey);
  const runs = new OpenRuns({ client, dir: folder(), isBusy: () => false, onChange() {}, onRelease });
  const handles = await Promise.all(
    Array.from({ length: count }, () =>
      temporal.workflow.start('waits', { workflowId: randomUUID(), taskQueue: 'unpolled' }),
    ),
  );
  defer(() => Promise.allSettled(handles.map((handle) => handle.terminate())));
  const enter = (handle, workspace = { kind: 'none' }) =>
    runs.enter({ key: keyOf(handle), rootId: handle.workflowId, workspace });
  /** Gives how often the server was asked about a run. The `working` runs make a call before each sweep. */
  async function sweep(times, working = []) {
    asked = 0;
    for (let done = 0; done < times; done++) {
      await Promise.all(working.map((handle) => enter(handle)));
      await runs.sweep();
    }
    return asked;
  }
  return { runs, handles, freed, enter, sweep };
}

const keyOf = (handle) => handle.firstExecutionRunId;

test('a busy pod soon frees the runs that have ended, and does not ask about those at work', async () => {
  const { runs, handles, freed, sweep } = await podWith(30);
  const [working, ended] = [handles.slice(0, 20), handles.slice(20)];
  await sweep(1, handles);
  await Promise.all(ended.map((handle) => handle.terminate()));

  expect(await sweep(3, working)).toBe(ended.length);
  expect(freed.toSorted()).toEqual(ended.map(keyOf).toSorted());
  expect(runs.size).toBe(20);
});

test('runs that wait cost the server few requests, and one that ends among them is still freed', async () => {
  const { runs, handles, freed, sweep } = await podWith(30);
  await sweep(1, handles);
  const everyRunEachTime = 10 * handles.length;
  expect(await sweep(10)).toBeLessThan(everyRunEachTime / 4);

  await handles.at(-1).terminate();
  expect(await sweep(10)).toBeLessThan(everyRunEachTime / 4);
  expect(freed).toEqual([keyOf(handles.at(-1))]);
  expect(runs.size).toBe(29);
});

test('a run whose workspace could not be opened takes no place, and is freed when it has ended', async () => {
  const { runs, handles, freed, enter, sweep } = await podWith(1);
  await expect(enter(handles[0], { kind: 'dir', dir: `${folder()}/missing` })).rejects.toThrow();
  expect(runs.size).toBe(0);

  await handles[0].terminate();
  await sweep(3);
  expect(freed).toEqual([keyOf(handles[0])]);
});

test('a pod forgets the calls of a run that only published, and so never had a workspace', async () => {
  const [ran, forgot] = ['run', 'forget'].map((method) => jest.spyOn(Calls.prototype, method));
  defer(() => jest.restoreAllMocks());
  const { run, client } = await rig([call('write_file', { path: 'b.txt', content: 'b' }), 'Done.']);
  const { id } = await run('Write it.', { workspace: { repo: sourceRepo() } });

  const publishing = await client.publish(id, { branch: 'cyberine/later' });
  expect((await publishing.result()).status).toBe('completed');
  const runKeysOf = (spy) => new Set(spy.mock.calls.map(([runKey]) => runKey));
  await until(() => runKeysOf(forgot).size === 2);
  expect(runKeysOf(forgot)).toEqual(runKeysOf(ran));
});
