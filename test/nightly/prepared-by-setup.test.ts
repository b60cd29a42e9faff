import { chmodSync } from 'node:fs';
import { join } from 'node:path';
import { sourceRepo } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { bash, defer, rig } from '../support/rig';
import { modes } from '../tools/harness';

describe.each(modes)('with sandbox %s', (sandbox) => {
  test("a setup's virtualenv is active for the model and the check, also from the cache", async () => {
    const check = 'test "$VIRTUAL_ENV" = "$PWD/.venv"; test "$(command -v python)" = "$PWD/.venv/bin/python"';
    const script = ({ turn }) => (turn === 1 ? bash(`${check} && echo active | tee a.txt`) : 'Done.');
    const { run, asked } = await rig(script, { worker: { sandbox } });
    const setup = 'python3 -m venv --without-pip .venv && . .venv/bin/activate';
    const repo = sourceRepo();
    for (const [id, workspace] of Object.entries({ first: { repo }, cached: { repo }, dir: { dir: folder() } })) {
      expect(await run(id, { workspace, setup, check })).toMatchObject({
        status: 'completed',
        check: { passed: true },
      });
      expect(asked(id)[1].last).toBe('active\n');
    }
  });

  test('a failed setup names a withheld variable, which sandboxEnv passes on', async () => {
    const [bin, { PATH }] = [folder({ corepack: 'test -n "$COREPACK_INTEGRITY_KEYS"' }), process.env];
    chmodSync(join(bin, 'corepack'), 0o755);
    Object.assign(process.env, { COREPACK_INTEGRITY_KEYS: '0', PATH: `${bin}:${PATH}` });
    defer(() => delete Object.assign(process.env, { PATH }).COREPACK_INTEGRITY_KEYS);
    const input = { workspace: { repo: sourceRepo() }, setup: 'corepack pnpm install' };
    const without = await rig(() => 'Done.', { worker: { sandbox } });
    expect(JSON.stringify(await without.run('without', input))).toContain("worker's COREPACK_INTEGRITY_KEYS.");
    const { run } = await rig(() => 'Done.', { worker: { sandbox, sandboxEnv: ['COREPACK_INTEGRITY_KEYS'] } });
    expect(await run('with', input)).toMatchObject({ status: 'completed' });
  });
});
