// The agent that `scripts/record-histories.js` records, and that the cassette here is replayed against.
module.exports = {
  id: 'loop-test-build',
  model: 'scripted',
  systemPrompt: 'You are a test.',
  tools: ['read_file', 'write_file'],
  permissions: [{ tool: 'write_file', specifier: 'ask-*', action: 'ask' }],
  cost: { input: 1, output: 2 },
  retry: { firstDelayMs: 10 },
};
