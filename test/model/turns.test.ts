import { randomBytes } from 'node:crypto';
import sharp from 'sharp';
import { knownContextWindow } from '../../activities/model/prices';
import { tokensBySize } from '../../activities/model/sizes';
import { toOutput } from '../../activities/pipeline/output';
import { fitResults } from '../../activities/turn/compaction';
import { findNonAnswer } from '../../activities/turn/non-answers';
import { LoopAgentAdapter } from '../../workers/adapter';
import { resolveAgents } from '../../workers/agents';
import { PRESETS } from '../../workers/config/presets';
import { assistant, result, scripted, tool, user } from './harness';

describe('a reply with no calls', () => {
  const tools = ['write_file', 'run_bash'].map((name) => ({ name }));
  const judge = (content) => findNonAnswer({ content, toolCalls: [] }, tools);
  const CALL = '{"name": "write_file", "arguments": {"path": "a.txt"}}';
  const FENCE = '```';

  it.each([
    'Creating it.\n<function=write_file>\n<parameter=path>\na.txt\n</parameter>\n</function>',
    'Creating it. <function=write_file>{"path": "a.txt"}</function>',
    `<tool_call>\n${CALL}\n</tool_call>`,
    `<tool_call>\n${CALL}\n</tool_call>\nI have created the file.`,
    `<think>Write it.</think>\n<tool_call>${CALL}`,
    '<tool_call>\n{"name": "create_file", "arguments": {}}\n</tool_call>',
    '<tool_call>run_bash\n<arg_key>command</arg_key><arg_value>ls</arg_value></tool_call>',
    'Sure.<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>write_file<｜tool▁sep｜>{"path":"a"}<｜tool▁call▁end｜>',
    '<｜DSML｜function_calls>\n<｜DSML｜invoke name="write_file">\n</｜DSML｜invoke>\n</｜DSML｜function_calls>',
    '<｜DSML｜invoke name="write_file">\n<｜DSML｜parameter name="path">a',
    '<|tool_calls_section_begin|><|tool_call_begin|>functions.run_bash:0<|tool_call_argument_begin|>{}<|tool_call_end|>',
    '<invoke name="run_bash">\n<parameter name="command">echo `date`</parameter>\n</invoke>',
    '[TOOL_CALLS]write_file[ARGS]{"path": "a.txt"}',
    '<|channel|>commentary to=functions.run_bash <|constrain|>json<|message|>{"command":"ls"}',
    '<|python_tag|>{"name": "run_bash", "parameters": {"command": "ls"}}',
    '[write_file(path="a.txt")]',
    '<write_file>\n<path>a.txt</path>\n</write_file>',
    `${FENCE}tool_code\nprint(default_api.run_bash(command="ls"))\n${FENCE}`,
    CALL,
    `Now the file: [${CALL}]`,
    JSON.stringify({ type: 'function', function: JSON.parse(CALL) }, null, 4),
    `${FENCE}json\n${CALL}\n${FENCE}`,
    `I'll create it.\n${FENCE}json\n${CALL}\n${FENCE}`,
  ])('has leaked a call: %j', (text) => expect(judge(text)).toBe('leaked'));

  it.each([
    '<think>I should open the file first.</think>',
    '<think>Still going',
    'Hm, first a.\n</think>\n',
    '[THINK]a[/THINK]',
  ])('is only a thought: %j', (text) => expect(judge(text)).toBe('thought'));

  it.each([
    '<think>It is done.</think>All tests pass.',
    'The parser now strips <think> and </think>',
    'Qwen writes `<function=write_file>` or `<tool_call>`',
    'Qwen writes <function=write_file>...</function> when the template is wrong.',
    '<tool_call> tags around write_file are now parsed, and the tests pass.',
    `The log has:\n${FENCE}\n<tool_call>${CALL}</tool_call>\n${FENCE}`,
    `The log has:\n<tool_call>${CALL}</tool_call>\nThat is the bug.`,
    `It sent this:\n\n> <tool_call>${CALL}</tool_call>`,
    `It sent this:\n\n    ${CALL}`,
    'I used write_file (twice) and fixed the <function> tag (see a.xml)',
    '{"name": "my-package", "version": "1.0.0"}',
    '{"name": "write_file", "description": "Writes.", "parameters": {"properties": {}}}',
  ])('is an answer: %j', (text) => expect(judge(text)).toBeUndefined());
});

describe('results that pass the window', () => {
  const setup = { system: 'Be brief.', tools: [tool()] };
  const calls = ['a', 'b', 'c'].map((id) => ({ id, name: 'read', arguments: '{}' }));
  const roundOf = (...outputs) => [assistant({ toolCalls: calls }), ...calls.map((c, n) => result(c, outputs[n]))];

  it.each(['line\n', '行\n'])('are cut to it, the same way in every request: %j', (line) => {
    const messages = [user('Go.'), ...roundOf(line.repeat(9000), 'Short.', line.repeat(5000))];
    const fitted = fitResults(setup, messages, 8000);
    const cut = expect.stringMatching(/does not fit your context window/);
    expect(fitted.slice(2).map(({ content }) => content)).toEqual([cut, 'Short.', cut]);
    expect(tokensBySize(setup, fitted)).toBeGreaterThan(3000);
    expect(tokensBySize(setup, fitted)).toBeLessThan(5400);
    expect(fitResults(setup, [...messages, ...roundOf()], 8000).slice(0, 5)).toEqual(fitted);
    expect(fitResults(setup, messages, 128_000)).toEqual(messages);
  });

  it('lose the images that it has no room for, and say so', () => {
    const images = Array(4).fill({ mediaType: 'image/png', data: 'AAAA' });
    const [reply, ...results] = roundOf();
    const fitted = fitResults(setup, [user('Go.'), reply, ...results.map((one) => ({ ...one, images }))], 8000);
    expect(fitted.slice(2).map((one) => one.images?.length)).toEqual([2, undefined, undefined]);
    expect(fitted.at(-1).content).toMatch(/image was left out/);
  });
});

describe("a tool's images", () => {
  const noise = (width, height) => sharp(randomBytes(width * height * 3), { raw: { width, height, channels: 3 } });

  it('stay as they are when small, and are scaled down otherwise', async () => {
    const [small, large] = await Promise.all([noise(20, 20).png().toBuffer(), noise(2000, 1000).png().toBuffer()]);
    const { content, images } = await toOutput({ content: 'Two.', images: [small, large] });
    const scaled = Buffer.from(images[1].data, 'base64');
    const { width, height } = await sharp(scaled).metadata();
    expect([content, images[0]]).toEqual(['Two.', { mediaType: 'image/png', data: small.toString('base64') }]);
    expect([width <= 1568, width / height, scaled.length <= 75_000]).toEqual([true, 2, true]);
  });

  it('are named when they are damaged, no images, or too many', async () => {
    const good = await noise(60, 60).png().toBuffer();
    const given = [good.subarray(0, 3000), Buffer.from('<svg/>'), 'text', good, good];
    const { content, images } = await toOutput({ content: 'Five.', images: given });
    expect(content.match(/Image \d was left out|1 more/g)).toHaveLength(4);
    expect(images).toHaveLength(1);
  });
});

describe('the warnings of a worker', () => {
  async function warningsFor(...agents) {
    const warnings = [];
    const configs = agents.map((options, n) => ({ id: `a${n}`, ...options }));
    const adapters = configs.map((config) => new LoopAgentAdapter(config));
    return { warnings, agents: await resolveAgents(adapters, (message) => warnings.push(message)) };
  }

  it('name a model with no price once', async () => {
    const unknown = { provider: 'anthropic', model: 'claude-unheard-of' };
    const { warnings } = await warningsFor(unknown, { ...unknown, fallbacks: [unknown] });
    expect(warnings).toEqual([expect.stringMatching(/claude-unheard-of.*cost and contextWindow/)]);
  });

  it('are silent on the ready agents, which all have a window', async () => {
    expect((await warningsFor(...PRESETS)).warnings).toEqual([]);
    expect(PRESETS.filter((preset) => !knownContextWindow(preset))).toEqual([]);
  });

  it("name the setting for a local server's small window, which outranks a larger one in the config", async () => {
    const pages = { '/api/ps': { models: [{ name: 'qwen3:latest', context_length: 4096 }] } };
    const { baseURL } = (await scripted([], { server: { pages } })).model;
    const { agents, warnings } = await warningsFor({
      baseURL,
      model: 'qwen3',
      contextWindow: 64_000,
      cost: { input: 0, output: 0 },
    });
    await agents.get('a0').window();
    expect((await agents.get('a0').window()).tokens).toBe(4096);
    expect(warnings).toEqual([expect.stringMatching(/4096 tokens.*OLLAMA_CONTEXT_LENGTH/)]);
  });
});

it('more tools than OpenAI takes are refused before any request', async () => {
  const { fail, model } = await scripted([], { server: { dialect: 'openai' } });
  const tools = Array.from({ length: 129 }, (_, n) => ({ ...tool(), name: `t${n}` }));
  expect(await fail({ tools })).toEqual({
    fault: 'permanent',
    unsent: true,
    message: expect.stringMatching(/129.*128/),
  });
  expect(model.received).toBe(0);
});
