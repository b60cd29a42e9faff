// Runs the built command once for each message, with its modules loaded already.
const main = require.resolve('../../dist/cli/main.js');
const { exit } = process;
process.on('disconnect', () => exit());

process.on('message', ({ args, env }) => {
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
  process.argv = [process.execPath, main, ...args];

  const written = { stdout: [], stderr: [] };
  for (const [name, parts] of Object.entries(written)) {
    process[name].removeAllListeners('error');
    process[name].write = (part, ...rest) => {
      parts.push(Buffer.from(part));
      if (typeof rest.at(-1) === 'function') process.nextTick(rest.at(-1));
      return true;
    };
  }
  const text = (name) => Buffer.concat(written[name]).toString();
  process.exit = (code) => process.send({ code, signal: null, stdout: text('stdout'), stderr: text('stderr') });

  // Only this file is loaded anew. `import()` would keep the old copy of any other, whose classes `instanceof` tells apart.
  delete require.cache[main];
  require(main);
});
