import { join } from 'node:path';
import { fleet } from '../fleet/fleet';
import { folder } from '../support/files';
import { makeMemoryCap } from '../support/memory-cap';
import { hasSandbox } from '../support/processes';
import { bash, byTask, echo } from '../support/rig';

const cap = hasSandbox ? makeMemoryCap() : undefined;
afterAll(() => cap?.remove());

const eat = (megabytes) =>
  `node -e 'for (const kept = []; kept.length < ${megabytes / 10}; ) kept.push(Buffer.alloc(1e7, 1)); setTimeout(() => {}, 9e4)'`;

(cap ? describe : describe.skip)('under a cap on memory', () => {
  test.each([
    ['one process', eat(4000)],
    ['many that are each smaller than the worker', `for i in $(seq 30); do ${eat(50)} & done; wait`],
  ])(
    'a command that eats all memory with %s is killed, the model is told why, and the worker goes on',
    async (_, command) => {
      const steps = [
        bash(command),
        bash('head -c 1200M /dev/zero >/dev/shm/file && ! touch /dev/file 2>&- && echo files take no memory'),
        echo,
      ];
      const { spawn, run, asked } = await fleet(byTask({ task: steps }), { sandbox: 'required' });
      const joins = join(
        folder({
          'join.js': `require('fs').writeFileSync('${cap.members}', '0'); delete process.env.NODE_OPTIONS;`,
        }),
        'join.js',
      );
      const pod = await spawn({ env: { NODE_OPTIONS: `--require ${joins}` } });

      expect(await run('task')).toMatchObject({ status: 'completed', text: 'files take no memory\n' });
      expect(asked('task')[1].last).toContain('ran out of memory');
      expect(pod.child.exitCode ?? pod.child.signalCode).toBeNull();
    },
  );
});
