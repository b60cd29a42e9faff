import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { raw, scripted } from './harness';

const folder = join(__dirname, '../../../shared/provider-recordings');
const present = existsSync(join(folder, 'cases.json'));
const cases = present ? JSON.parse(readFileSync(join(folder, 'cases.json'), 'utf8')) : [];
const FAULTS = {
  'context-overflow': 'overflow',
  'retryable-error': 'transient',
  'permanent-error': 'permanent',
  'error-in-stream': 'permanent',
};

async function serve({ file, status }) {
  const body = readFileSync(join(folder, file), 'utf8');
  const step = { status, ...raw(body, file.endsWith('.sse') ? 'text/event-stream' : 'application/json') };
  return { body, ...(await scripted([step], { provider: file.split('-')[0] })) };
}

describe('recordings of real providers', () => {
  if (!present) {
    // eslint-disable-next-line jest/no-disabled-tests, jest/expect-expect
    it.skip('are skipped: the folder of recordings is not beside this repository', () => {});
    return;
  }

  it.each(cases.filter(({ kind }) => !FAULTS[kind]))('$file is read as a $kind', async (expected) => {
    const { content, cut = false, toolCalls, usage } = await (await serve(expected)).ask();
    const whole = toolCalls.filter(({ problem }) => !problem);
    expect(content).toBe(expected.text);
    expect(cut).toBe(expected.kind === 'cut');
    expect(whole.map((call) => ({ name: call.name, input: JSON.parse(call.arguments) }))).toEqual(
      expected.completeCalls,
    );
    expect(toolCalls.filter(({ problem }) => problem).map(({ name }) => name)).toEqual(expected.cutCalls ?? []);
    expect(usage).toEqual({ ...expected.usage, costUsd: expected.reportedCostUsd });
  });

  it.each(cases.filter(({ kind }) => FAULTS[kind]))('$file fails as a $kind', async (expected) => {
    const { fail, body } = await serve(expected);
    const [, words] = /"message": ?"([^"]+)"/.exec(body);
    expect(await fail()).toMatchObject({ fault: FAULTS[expected.kind], message: expect.stringContaining(words) });
  });
});
