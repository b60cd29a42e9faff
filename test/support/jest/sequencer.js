const { basename, dirname } = require('node:path');
const { default: Sequencer } = require('@jest/test-sequencer');

/** These start thousands of programs, which is cheapest while a process is still small. */
const FIRST = ['checkpoints', 'tools'];
/** These are short and never wait for a timeout, so they keep every process busy until the end. */
const LAST = ['model', 'forges', 'contract', 'briefing'];

function rank({ path }) {
  const folder = basename(dirname(path));
  return Number(LAST.includes(folder)) - Number(FIRST.includes(folder));
}

/** Within a rank, jest's own order holds: the longest files first. */
module.exports = class extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).toSorted((a, b) => rank(a) - rank(b));
  }
};
