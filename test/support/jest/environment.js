const { AsyncLocalStorage } = require('node:async_hooks');
const { TestEnvironment } = require('jest-environment-node');

/** What jest's runner keeps on the global object. It expects to find none of it when a file begins. */
const isRunnerState = ({ description = '' }) =>
  /^(EVENT_HANDLERS|JEST_STATE_SYMBOL|TEST_TIMEOUT_SYMBOL)$/.test(description);

/** On Node 20 each of these slows every promise until it is disabled, and jest makes one for each file. */
const usedStorages = new Set();
const { run } = AsyncLocalStorage.prototype;
AsyncLocalStorage.prototype.run = function (...args) {
  usedStorages.add(this);
  return run.apply(this, args);
};

/**
 * Gives a test file the real globals of its process, where jest would give it copies. The packages that `runtime.js`
 * shares between files see the real ones, and `instanceof Error` or `process.env` must mean the same on both sides.
 */
module.exports = class extends TestEnvironment {
  #before = { env: { ...process.env }, exit: process.exit, console };

  constructor(config, context) {
    super(config, context);
    const { projectConfig } = config;
    this.global = globalThis;
    this.moduleMocker = new this.moduleMocker.constructor(globalThis);
    this.fakeTimersModern = new this.fakeTimersModern.constructor({ config: projectConfig, global: globalThis });
  }

  /** Leaves the process as the next file expects it. */
  async teardown() {
    await super.teardown();
    const { env, exit, console } = this.#before;
    for (const name of Object.keys(process.env)) if (!(name in env)) delete process.env[name];
    Object.assign(process.env, env);
    for (const storage of usedStorages) storage.disable();
    usedStorages.clear();
    process.exit = exit;
    globalThis.console = console;
    for (const symbol of Object.getOwnPropertySymbols(globalThis).filter(isRunnerState)) delete globalThis[symbol];
  }
};
