const { spawn } = require('node:child_process');
const { once } = require('node:events');

/** A command as a plain activity for the floor and the peer. It hears of a cancel in the answer to a heartbeat. */
exports.runBash = async (context, command) => {
  const beating = setInterval(() => context.heartbeat(), 500);
  try {
    await once(spawn('sh', ['-c', command], { signal: context.cancellationSignal, stdio: 'ignore' }), 'exit');
    return '';
  } finally {
    clearInterval(beating);
  }
};
