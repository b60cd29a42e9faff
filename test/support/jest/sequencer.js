const { default: Sequencer } = require('@jest/test-sequencer');

const waitsLong = ({ path }) => Number(/[\\/](fleet|cli)[\\/][^\\/]+$/.test(path));

/** Starts with the files that wait for timeouts, so that none of them is left to run alone at the end. */
module.exports = class extends Sequencer {
  async sort(tests) {
    return (await super.sort(tests)).toSorted((a, b) => waitsLong(b) - waitsLong(a));
  }
};
