// Preloaded into the commands that tests start. It keeps V8's compiled code for each file of node_modules, which spares
// a third of a command's start. Node 22 can do the same by itself, with NODE_COMPILE_CACHE.
const { createHash } = require('node:crypto');
const { existsSync, mkdirSync, readFileSync, renameSync, writeFileSync } = require('node:fs');
const Module = require('node:module');
const { join } = require('node:path');
const { Script } = require('node:vm');
const { threadId } = require('node:worker_threads');

const dir = join(process.env.CYBERINE_TEST_TMP, 'code-cache');
/** V8 refuses code that was compiled with other flags. */
const flags = process.execArgv.join();
const unsaved = new Map();
const compile = Module.prototype._compile;

Module.prototype._compile = function (source, filename, format) {
  // A script from a cache cannot import ES modules.
  if (!filename.includes('/node_modules/') || format === 'module' || /^#!|\bimport\(/.test(source))
    return compile.call(this, source, filename, format);
  const file = join(
    dir,
    createHash('sha1')
      .update(flags + filename)
      .digest('hex'),
  );
  const cachedData = existsSync(file) ? readFileSync(file) : undefined;
  let script;
  try {
    script = new Script(Module.wrap(source), { filename, cachedData });
  } catch {
    // It may be an ES module that nothing marks as one.
    return compile.call(this, source, filename, format);
  }
  if (!cachedData) unsaved.set(file, script);
  const { exports } = this;
  return script.runInThisContext().call(exports, exports, Module.createRequire(filename), this, filename, this.path);
};

function save() {
  if (!existsSync(process.env.CYBERINE_TEST_TMP)) return;
  mkdirSync(dir, { recursive: true });
  for (const [file, script] of unsaved) {
    const draft = `${file}.${process.pid}.${threadId}`;
    writeFileSync(draft, script.createCachedData());
    renameSync(draft, file);
  }
  unsaved.clear();
}

// Saving late takes in the functions that were compiled on first use. The timer is for workers, which tests often kill.
process.on('exit', save);
setTimeout(save, 3000).unref();
