import { once } from 'node:events';
import { allProcesses, membersOf, pause } from '../../activities/sandbox/processes';
import { spawnTethered } from '../../activities/support/programs';
import { until } from '../support/wait';

(process.platform === 'linux' ? describe : describe.skip)('on Linux', () => {
  test('a pause stops every process, and lets other runs go on', async () => {
    const { child, kill } = spawnTethered('sh', ['-c', 'for n in $(seq 100); do sleep 600 & done; echo; wait']);
    const states = async () => membersOf([child.pid], await allProcesses()).map(({ state }) => state);
    try {
      await once(child.stdout, 'data');
      let hadTurn = false;
      setImmediate(() => (hadTurn = true));
      const resume = await pause([child.pid]);
      expect([hadTurn, new Set(await states())]).toEqual([true, new Set(['T'])]);
      resume();
      await until(async () => !(await states()).includes('T'));
    } finally {
      kill();
    }
  });
});
