import { scripted } from './harness';

const task = { role: 'user', content: 'Go.' };
const answer = { role: 'tool', tool_call_id: 'a', content: 'ok' };
const calling = (fields = {}) => ({
  role: 'assistant',
  tool_calls: [{ id: 'a', function: { name: 'read', arguments: '{}', ...fields } }],
});
const history = (...messages) => ({ messages: [task, ...messages] });
const tools = (parameters, name = 'read') => ({ tools: [{ function: { name, parameters } }] });

function post({ baseURL }, fields) {
  const body = JSON.stringify({ model: 'test-model', stream: true, messages: [task], ...fields });
  return fetch(`${baseURL}/chat/completions`, { method: 'POST', body });
}

it.each([
  ['generic', /'tools': empty/, { tools: [] }],
  ['generic', /'tool_calls': empty/, history({ role: 'assistant', content: 'Hi', tool_calls: [] })],
  ['generic', /needs content/, history({ role: 'assistant', content: '' })],
  ['generic', /no result/, history(calling(), task)],
  ['generic', /answers no call/, history(answer)],
  ['generic', /repeated tool call id/, history(calling(), answer, calling(), answer)],
  ['generic', /not JSON/, history(calling({ arguments: '{' }), answer)],
  ['generic', /name.*history/, history(calling({ name: 'a.b' }), answer)],
  ['generic', /surrogate/, history({ role: 'user', content: '\ud83d' })],
  ['generic', /tool name/, tools({ type: 'object', properties: {} }, 'a.b')],
  ['generic', /root/, tools({ type: 'object', properties: {}, anyOf: [] })],
  ['generic', /missing properties/, tools({ type: 'object' })],
  ['generic', /missing items/, tools({ type: 'object', properties: { a: { type: 'array' } } })],
  ['openai', /max_completion_tokens/, { max_tokens: 1 }],
  ['openai', /reasoning_effort/, { model: 'gpt-5.6', ...tools({ type: 'object', properties: {} }) }],
  ['openai', /unsupported/, history({ ...calling(), reasoning_content: '' }, answer)],
  ['deepseek', /reasoning_content/, history(calling(), answer)],
  ['gemini', /thought_signature/, history(calling(), answer)],
])('refuses as %s with %s', async (dialect, words, fields) => {
  const { model } = await scripted(['Hi'], { server: { dialect } });
  expect((await post(model, fields)).status).toBe(400);
  expect(model.rejected).toEqual([expect.stringMatching(words)]);
});

it('describes each request, and says when the script is over', async () => {
  const { model, fail } = await scripted(['Hi']);
  await post(model, history(calling(), answer));
  expect(model.requests).toMatchObject([{ task: 'Go.', turn: 2, results: ['ok'], last: 'ok', tools: [] }]);
  expect((await fail()).message).toMatch(/400: The script has no step/);
});
