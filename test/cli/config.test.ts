import { join } from 'node:path';
import { LoopAgentAdapter } from '../../workers';
import { resolveAgents } from '../../workers/agents';
import { loadConfig } from '../../workers/config/load';
import { presetAgents } from '../../workers/config/presets';
import { folder } from '../support/files';

function resolve(...configs) {
  const adapters = configs.map((config) => new LoopAgentAdapter(config));
  return resolveAgents(adapters, () => {});
}

const original = { ...process.env };
afterEach(() => {
  for (const name of Object.keys(process.env)) if (!(name in original)) delete process.env[name];
});

test('a config and a .env as Windows editors save them read like clean ones, with paths from their own folder', async () => {
  const cwd = folder({
    'ops/cyberine.config.json':
      '\ufeff{\r\n  // Ours\r\n  "agents": [{ "id": "a", "model": "m", "mcp": ["mcp.json"], }],\r\n  "workspaceRoots": ["../wörk 字"],\r\n}\r\n',
    'ops/.env': '\ufeffFIRST_SETTING=one\r\nexport SECOND_SETTING = "two" # why\r\nPATH=nothing\r\n',
    '.env/pyvenv.cfg': '',
  });
  const { config, hidden } = await loadConfig(cwd, 'ops/cyberine.config.json');

  expect(config).toMatchObject({
    agents: [{ mcp: [join(cwd, 'ops/mcp.json')] }],
    workspaceRoots: [join(cwd, 'wörk 字')],
  });
  expect(process.env).toMatchObject({ FIRST_SETTING: 'one', SECOND_SETTING: 'two', PATH: original.PATH });
  expect(hidden).toEqual({
    hiddenFiles: [join(cwd, 'ops/cyberine.config.json'), join(cwd, 'ops/.env')],
    hiddenVariables: ['FIRST_SETTING', 'SECOND_SETTING'],
  });
});

test.each([
  [{ 'cyberine.config.json': '{ "agents": [], "sandobx": "off" }' }, /Unrecognized key: "sandobx"/],
  [{ 'cyberine.config.json': '{ "agents": [{ "id": "a", "model": "m", "permission": [] }] }' }, /"a".*"permission"/],
  [{ 'cyberine.config.json': '{\n"agents": [\n{ id }] }' }, /config\.json:3: not valid JSON/],
  [{ 'cyberine.config.json': Buffer.from('\ufeff{}', 'utf16le') }, /as UTF-8/],
  [{ '.env': Buffer.from('\ufeffA=b', 'utf16le') }, /\.env as UTF-8/],
])('what is wrong with a file is named: %#', async (files, message) => {
  await expect(loadConfig(folder(files))).rejects.toThrow(message);
});

test.each([
  [{ baseUrl: 'http://127.0.0.1' }, /Unrecognized key: "baseUrl"/],
  [{ baseURL: 'localhost:11434' }, /baseURL: Expected an http/],
  [{ hooks: { beforeToolcall() {} } }, /hooks: .*"beforeToolcall"/],
  [{ permissions: [{ tool: '*', action: 'block' }] }, /permissions\[0].action/],
  [{ permissions: [{ tool: '*', specifier: 'git\u00a0push', action: 'deny' }] }, /specifier: .*no-break space/],
  [{ permissions: [{ tool: '*', specifier: '', action: 'deny' }] }, /specifier: Too small/],
  [{ permissions: [{ tool: 'Bash(rm:*)', action: 'deny' }] }, /tool: No tool's name can match/],
  [{ tools: ['bash'] }, /tools\[0]: "bash" is none of the built-in tools/],
  [
    { tools: [{ name: 'a.b', description: '', schema: {}, execute() {} }] },
    /name: Use 1 to 64.*schema: Expected a zod/s,
  ],
  [{ tools: ['run_bash', 'run_bash'] }, /two tools are named run_bash/],
])("what is wrong with an agent's options is named: %j", (options, message) => {
  expect(() => new LoopAgentAdapter({ id: 'a', model: 'm', ...options })).toThrow(message);
});

test.each([
  ['DEEPSEEK_API_KEY', 'loop-deepseek-build', 'api.deepseek.com'],
  ['OPENAI_API_KEY', 'loop-openai-build', 'api.openai.com'],
  ['OPENROUTER_API_KEY', 'loop-openrouter-build', 'openrouter.ai'],
  ['ANTHROPIC_API_KEY', 'loop-anthropic-build', 'api.anthropic.com'],
  ['GEMINI_API_KEY', 'loop-gemini-build', 'generativelanguage.googleapis.com'],
])('%s alone gives %s', async (variable, id, host) => {
  expect(presetAgents()).toEqual([]);
  process.env[variable] = 'sk-made-up';
  const agents = await resolve(...presetAgents());

  expect([...agents.keys()]).toEqual([id]);
  expect(agents.get(id)).toMatchObject({ baseURL: expect.stringContaining(host) });
  expect(agents.get(id).apiKey.problem()).toBeUndefined();
  expect(agents.get(id).tools).toHaveLength(8);
});

test('an agent whose key variable is unset says which', async () => {
  const agents = await resolve({ id: 'a', model: 'm', provider: 'deepseek', apiKeyEnv: 'TEAM_KEY' });
  expect(agents.get('a').apiKey.problem()).toMatch(/TEAM_KEY is not set/);
});
