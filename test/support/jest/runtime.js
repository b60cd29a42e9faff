const { createRequire, isBuiltin } = require('node:module');
const { compileFunction } = require('node:vm');
const { default: Runtime } = require('jest-runtime');

/** unbash and @exodus/bytes are published as ES modules only, so jest must transform them. */
const isSharedPackage = (name) => /^[@\w]/.test(name) && !isBuiltin(name) && !/^(unbash|@exodus\/bytes)\b/.test(name);

/** Each module's function, by its source. */
const compiled = new Map();

/**
 * Loads packages once for a process, with Node's own `require`. Jest would load them anew for each test file, which
 * takes seconds and throws away all that V8 has optimised. The project's own modules still start afresh in each file.
 */
module.exports = class extends Runtime {
  constructor(...args) {
    super(...args);
    // Jest would compile for a context of its own, and not for the globals that `environment.js` gives.
    this.executor.compile = (source, filename) => {
      const key = `${filename}\n${source}`;
      if (!compiled.has(key))
        compiled.set(key, compileFunction(source, this.executor.injectedModuleParameters, { filename }));
      return compiled.get(key);
    };
  }

  requireModule(from, name, options, ...rest) {
    if (!name || options?.isInternalModule || !isSharedPackage(name))
      return super.requireModule(from, name, options, ...rest);
    if (name === '@temporalio/worker') require('./light-workflows');
    return createRequire(from)(name);
  }
};
