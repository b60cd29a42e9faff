import { mkdirSync, mkdtempSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { commitFiles, git, shell } from '../checkpoints/fixtures';
import { held } from '../fleet/fleet';
import { folder } from '../support/files';
import { ROOT } from '../support/markdown';
import { cyberine } from '../support/processes';
import { agentOn, bash, defer, scripted } from '../support/rig';
import { hasSandbox } from '../tools/harness';

const EXAMPLE = join(ROOT, 'examples/swe-bench');
const toBatch = (args, options) => cyberine(args, { ...options, main: join(EXAMPLE, 'to-batch.mjs') });
const instanceAt = (base_commit, name) => ({
  instance_id: name,
  repo: 'acme/app',
  base_commit,
  problem_statement: name,
});

/** Prints every object and file that a command can find, in its checkout and in all that lies under `home`. */
const search = (home) => `
  git log --all --reflog -p; git tag -n; git fsck --lost-found
  git cat-file --batch-all-objects --batch
  for objects in $(git count-objects -v | sed -n 's/^alternate: //p') $(find ${home} -name objects); do
    GIT_OBJECT_DIRECTORY=$objects git cat-file --batch-all-objects --batch
  done
  grep -rah version- ${home}`;

(hasSandbox ? describe : describe.skip)('in the sandbox', () => {
  test('a model that searches finds nothing later than its base commit', async () => {
    // Not in /tmp, of which the sandbox shows nothing anyway.
    mkdirSync(join(ROOT, 'coverage'), { recursive: true });
    const home = mkdtempSync(join(ROOT, 'coverage/home-'));
    defer(() => rmSync(home, { recursive: true, force: true, maxRetries: 5 }));
    const cwd = join(home, 'swe-bench');
    const clone = join(cwd, 'repos/acme/app');
    mkdirSync(clone, { recursive: true });
    git(clone, 'init', '-b', 'trunk');
    // More history than a source keeps, so that the sources are shallow.
    const emptyCommit = 'commit refs/heads/trunk\\ncommitter T <t@example.com> 0 +0000\\ndata 0\\n';
    shell(clone, `for n in $(seq 200); do printf '${emptyCommit}'; done | git fast-import`);
    const commits = [0, 1, 2, 3].map((number) => commitFiles(clone, { 'a.txt': `version-${number}\n` }));
    git(clone, 'tag', '-m', 'version-4', 'v1');
    git(clone, 'tag', '-m', 'version-5', 'hindsight', commits[0]);
    git(clone, 'gc');
    const instances = [instanceAt(commits[2], 'later'), instanceAt(commits[1], 'earlier')];
    writeFileSync(
      join(cwd, 'instances.json'),
      JSON.stringify(instances.map((each) => ({ ...each, patch: 'version-6' }))),
    );

    // Both checkouts are on the worker while each is searched.
    const searching = held(bash(`{ ${search(home)}; } 2>&1 | grep -ao 'version-[0-9]' | sort -u | xargs`));
    const model = await scripted(({ turn }) => {
      if (model.requests.length === 2) searching.release();
      return turn === 1 ? searching() : 'Done.';
    });
    writeFileSync(
      join(cwd, 'cyberine.config.mjs'),
      `import example from '${EXAMPLE}/cyberine.config.mjs';
    export default { ...example, agents: [${JSON.stringify(agentOn(model))}] };`,
    );
    const options = { cwd, env: { CYBERINE_HOME: home } };
    writeFileSync(join(cwd, 'tasks.jsonl'), (await toBatch(['instances.json', '--repos', 'repos'], options)).stdout);
    expect(await cyberine(['batch', 'tasks.jsonl'], options)).toMatchObject({ code: 0 });

    const foundBy = (name) => model.requests.findLast(({ task }) => task.endsWith(name)).results;
    expect(foundBy('earlier')).toEqual(['version-0 version-1\n']);
    expect(foundBy('later')).toEqual(['version-0 version-1 version-2\n']);
  });
});

test('instances or clones that the model could read are refused, also behind a link', async () => {
  const cwd = folder({ 'instances.json': JSON.stringify([instanceAt('a'.repeat(40), 'one')]), 'acme/.keep': '' });
  symlinkSync('/usr', join(cwd, 'acme/app'));
  const refusal = { code: 2, stdout: '', stderr: expect.stringContaining('could read the answers in /') };
  expect(await toBatch(['instances.json', '--repos', '.'], { cwd })).toMatchObject(refusal);
  expect(await toBatch(['/etc/passwd'], { cwd })).toMatchObject(refusal);
});
