import { chmodSync, existsSync, mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { git, shell, sourceRepo, withEnv, write } from '../checkpoints/fixtures';
import { folder } from '../support/files';
import { startGitea } from '../support/gitea';
import { bash, defer, historyText, rig } from '../support/rig';
import { until } from '../support/wait';

const branch = 'cyberine/fix';

test.each([
  ['answers late', 'post-receive', true],
  ['has yet to take it', 'pre-receive', true],
  ['never answers', 'post-receive', false],
])('a cancel does not lose a push whose source %s', async (_, name, answers) => {
  const repo = sourceRepo();
  const [hook, held] = [join(repo, '.git/hooks', name), join(folder(), 'held')];
  write('/', { [hook]: `#!/bin/sh\nrm "$0"; touch ${held}; while test -e ${held}; do sleep 0.1; done\n` });
  chmodSync(hook, 0o755);
  defer(() => rmSync(held, { force: true }));
  const { start, run } = await rig([bash('echo two > a.txt'), 'Done.', bash('echo b > b.txt'), 'Done.']);
  const first = await start('Edit', { workspace: { repo }, publish: { branch } });
  await until(() => existsSync(held));
  await first.cancel();
  await until(async () => (await historyText(first.id)).includes('abortCalls'));
  if (answers) setTimeout(() => rmSync(held, { force: true }), 3000);

  const { published } = await first.result();
  expect(published).toEqual({ branch, commit: git(repo, 'rev-parse', branch) });
  expect(await run('More', { workspace: undefined, from: { id: first.id } })).toMatchObject({ status: 'completed' });
  expect(git(repo, 'rev-parse', `${branch}^`)).toBe(published.commit);
});

test('one approval covers CI files and what the look found, and is not asked for again', async () => {
  const repo = sourceRepo();
  const edit = 'mkdir -p .github/workflows; echo "on: push" > .github/workflows/ci.yml; ssh-keygen -q -N "" -f id';
  const steps = [bash(edit), 'Done.', 'It is meant.', bash('echo b > b.txt')];
  const { start, run, client, restart } = await rig(() => steps.shift() ?? 'Done.');
  const requestOf = async (handle) => {
    await until(async () => (await handle.approvals()).length > 0);
    return (await handle.approvals())[0];
  };
  const first = await start('Edit', { workspace: { repo }, publish: { branch } });
  expect(await requestOf(first)).toMatchObject({
    subject: expect.stringMatching(/ci\.yml.*\bid\b/),
    input: { files: ['id', '.github/workflows/ci.yml'] },
  });
  await first.deny('publish', 'No keys.');
  expect((await first.result()).error).toMatch(/not approved: .*ci\.yml.*\bid\b.*No keys\./);

  await restart({ publishing: { allowCiChanges: true } });
  const again = await client.publish(first.id);
  expect((await requestOf(again)).input.files).toEqual(['id']);
  await again.approve();
  const { commit } = (await again.result()).published;
  expect(await run('More', { workspace: undefined, from: { id: first.id } })).toMatchObject({ status: 'completed' });
  expect(git(repo, 'rev-parse', `${branch}^`)).toBe(commit);
});

test('a secret of the worker’s is never pushed, not even by a run that only publishes', async () => {
  const repo = sourceRepo();
  const secret = join(folder({ secret: 'c2VjcmV0LXZhbHVl-0192837465' }), 'secret');
  await withEnv({ DEPLOY_TOKEN: shell('/', `cat ${secret}`) }, async () => {
    const { run, client } = await rig(({ turn }) => (turn === 1 ? bash(`cp ${secret} notes.txt`) : 'Done.'));
    const { id } = await run('Edit', { workspace: { repo } });
    const refused = await (await client.publish(id, { branch })).result();
    expect(refused).toMatchObject({ status: 'failed', error: expect.stringMatching(/Nothing was pushed.*notes\.txt/) });
  });
  expect(git(repo, 'branch', '--list', branch)).toBe('');
});

test('a run signs with the OpenPGP key of the worker’s identity, and pushes the commit that it checked', async () => {
  const repo = sourceRepo();
  const HOME = folder({
    '.gitconfig': `[includeIf "hasconfig:remote.*.url:${repo}"]\npath = work\n`,
    work: '[commit]\ngpgSign = yes\n[user]\nname = Worker\nemail = worker@example.com\n',
  });
  defer(() => shell(HOME, `HOME=${HOME} gpgconf --kill all`));
  shell(HOME, `HOME=${HOME} gpg --batch --passphrase "" --quick-generate-key "Worker <worker@example.com>" ed25519`);
  const { run } = await rig([bash('echo two > a.txt; git commit -qam Mine; seq 9 > b.txt'), 'Done.']);
  const result = await withEnv({ HOME }, () =>
    run('Edit', { workspace: { repo }, check: 'true', publish: { branch } }),
  );

  expect(result.published.commit).toBe(result.inspection.checked);
  expect(shell(repo, `HOME=${HOME} git log --format="%G? %s" trunk..${branch}`)).toBe('G Edit\nG Mine\n');
});

test('the model cannot read the signing key, even after Kubernetes has replaced it', async () => {
  const repo = sourceRepo();
  // The sandbox would hide all of /tmp anyway.
  const keys = mkdtempSync(join(__dirname, '../../dist/keys-'));
  defer(() => rmSync(keys, { recursive: true }));
  const rotate = (to) => shell(keys, `mkdir ${to}; ssh-keygen -q -t ed25519 -N "" -f ${to}/key; ln -sfn ${to} ..data`);
  rotate('..one');
  shell(keys, 'ln -s ..data/key key');
  const HOME = folder({ '.gitconfig': `[commit]\ngpgSign\n[gpg]\nformat = ssh\n[user]\nsigningKey = ${keys}/key\n` });
  const script = [bash(`test -d ${keys} && cat ${keys}/key ${keys}/..*/key; echo $? > a.txt`), 'Done.'];
  const { run, model } = await rig(script, { worker: { sandbox: 'required', env: { HOME } } });
  rotate('..two');
  await withEnv({ HOME }, () => run('Edit', { workspace: { repo }, publish: { branch } }));

  expect(model.requests[1].last).not.toContain('PRIVATE KEY');
  expect(git(repo, 'cat-file', 'commit', branch)).toContain('BEGIN SSH SIGNATURE');
});

test('a repo that Gitea has archived is refused before the first model call', async () => {
  const gitea = await startGitea();
  defer(gitea.stop);
  const { url, project } = await gitea.createRepo();
  const { run, model } = await rig(() => 'Done.');
  const attempt = (env) => withEnv(env, () => run('Edit', { workspace: { repo: url }, publish: { branch } }));
  expect(await attempt(gitea.env)).toMatchObject({ status: 'completed' });

  await gitea.api('PATCH', `/repos/${project}`, { archived: true });
  const calls = model.received;
  expect(await attempt(gitea.env)).toMatchObject({ error: expect.stringMatching(/archived.*the right to push/s) });
  expect(model.received).toBe(calls);
});
