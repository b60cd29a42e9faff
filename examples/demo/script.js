// The scripted model's part in the demo. Its choices are fixed; what the tools return is real.
const delegate = (input) => ({ calls: [['delegate_subtask', input]] });

const builder = ({ turn, last }) =>
  [
    delegate({
      task: 'Find out why cart.test.js fails. Name the line to change.',
      system_prompt: 'You investigate code and change nothing.',
      tools: ['read_file', 'list_dir', 'grep_files'],
    }),
    { calls: [['edit_file', { path: 'cart.js', old_text: 'item.cents,', new_text: 'item.cents * item.quantity,' }]] },
    delegate({ task: 'Run "npm test" and report the counts.', tools: ['run_bash'] }),
    `total() ignored each item's quantity, and now multiplies by it. The test run says: ${last}`,
  ][turn - 1];

const investigator = ({ turn, last }) =>
  [
    { calls: ['cart.js', 'cart.test.js'].map((path) => ['read_file', { path }]) },
    { calls: [['grep_files', { pattern: 'reduce' }]] },
    `The sum leaves out item.quantity: ${last}`,
  ][turn - 1];

const tester = ({ turn, last }) =>
  turn === 1
    ? { calls: [['run_bash', { command: 'npm test' }]] }
    : (last.match(/(pass|fail) \d+/g)?.join(', ') ?? last);

module.exports = (request) => {
  if (request.tools.includes('delegate_subtask')) return builder(request);
  return request.tools.includes('run_bash') ? tester(request) : investigator(request);
};
