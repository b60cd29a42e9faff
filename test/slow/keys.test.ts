import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { isPolled } from '../../client/history/pending';
import { folder } from '../support/files';
import { bash, byTask, call, delegate, echo, historyText, rig, temporal } from '../support/rig';
import { until } from '../support/wait';
import { cli, collect } from '../views/helpers';

const [OLD, NEW] = ['sk-old-0123456789', 'sk-new-0123456789'];

/** A provider that accepts `provider.key` alone, and an agent whose key is in a file as an editor saves it. */
async function withKeyFile(lists, options = {}) {
  const apiKeyFile = join(folder({ key: `\ufeff${OLD}\r\n` }), 'key');
  const provider = { key: OLD };
  const steps = byTask(lists(provider));
  const script = (request) =>
    request.headers.authorization === `Bearer ${provider.key}` ? steps(request) : { status: 401, error: 'Revoked.' };
  return { ...(await rig(script, { agent: { apiKeyFile }, ...options })), apiKeyFile };
}

const revoking = (provider, step) => () => ((provider.key = NEW), step);

test('a key that has worked and is now refused is waited for, visibly, at any depth', async () => {
  const { start, run, apiKeyFile } = await withKeyFile((provider) => ({
    root: [revoking(provider, delegate('child', ['run_bash'])), echo],
    child: [bash(`echo ${OLD.replace('-', "''-")} ${NEW.replace('-', "''-")}`), echo],
  }));
  const waiting = await start('root');
  await until(async () => (await waiting.report()).children[0]?.waiting);
  expect((await cli(['show', waiting.id])).stdout).toMatch(/\/1\.1 is waiting: .*401: Revoked/);
  expect(await run('never worked')).toMatchObject({ status: 'failed', error: expect.stringContaining('401') });

  writeFileSync(apiKeyFile, NEW);
  expect(await waiting.result()).toMatchObject({ status: 'completed', text: '[redacted] [redacted]\n' });
  expect(JSON.stringify(await collect(waiting.events()))).toContain('"type":"waiting"');
  expect((await waiting.report()).children[0]).not.toHaveProperty('waiting');
  expect(await historyText(`${waiting.id}/1.1`)).not.toMatch(/sk-(old|new)/);
});

test('a first call that is on its way while the key is replaced and revoked is sent again', async () => {
  const apiKeyFile = join(folder({ key: OLD }), 'key');
  const script = ({ headers }) => {
    writeFileSync(apiKeyFile, NEW);
    return headers.authorization === `Bearer ${NEW}` ? 'Done.' : { status: 401 };
  };
  const { run } = await rig(script, { agent: { apiKeyFile } });
  expect(await run('root')).toMatchObject({ status: 'completed', unmeteredCalls: 1 });
});

test('the wait for a key is bounded, and an empty key file fails a new run at once', async () => {
  const lists = (provider) => ({ root: [revoking(provider, call('list_dir'))] });
  const { run, restart, apiKeyFile, taskQueue, client } = await withKeyFile(lists, { worker: { maxWaitSeconds: 1 } });
  expect(await run('root')).toMatchObject({
    status: 'failed',
    error: expect.stringMatching(/maxWaitSeconds.*Revoked/s),
  });

  writeFileSync(apiKeyFile, '\n');
  await restart({ taskQueue, agents: [{ id: 'keyless', model: 'm', baseURL: 'http://127.0.0.1:1', apiKeyFile }] });
  const { error } = await (await client.start('keyless', { task: 'Do it.' })).result();
  expect(error).toMatch(/has no key: .*key is missing, unreadable or empty/);

  writeFileSync(apiKeyFile, NEW);
  await until(() => isPolled(temporal, `${taskQueue}.agent.keyless`, 'activity'));
});

test("an activity's failure enters history without the key, also in its stack and its cause", async () => {
  const reply = {
    content: '',
    get toolCalls() {
      throw new Error(`Broken by ${OLD}.`, { cause: new Error(`Because of ${OLD}.`) });
    },
  };
  const agent = { apiKey: OLD, llm: { complete: () => Promise.resolve(reply) } };
  const { start } = await rig('Unused.', { agent });
  const run = await start();
  await until(async () => (await historyText(run.id)).includes('Broken by'));
  await temporal.workflow.getHandle(run.id).terminate();
  const history = await historyText(run.id);
  expect(history).toMatch(/Broken by \[redacted].*Because of \[redacted]/);
  expect(history).not.toContain(OLD);
});

test("a forge's token file is hidden from commands, and its token from their output", async () => {
  const token = 'forge-t0ken-0123456789';
  const dir = folder({ token });
  const forges = [{ kind: 'gitea', host: '127.0.0.1:1', tokenFile: join(dir, 'token') }];
  const script = byTask({ 'Read it': [bash(`wc -c < token; echo ${token.replace('-', "''-")}`), echo] });
  const { run } = await rig(script, { worker: { sandbox: 'required', workspaceRoots: [dir], publishing: { forges } } });
  const { text, error } = await run('Read it', { workspace: { dir } });
  expect(error).toBeUndefined();
  expect(text).toContain('[redacted]');
  expect(text).not.toContain(String(token.length));
});
