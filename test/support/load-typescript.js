// Preloaded into a Node process, it lets that require the tests' helpers. They get the source as it is built in dist/.
const { readFileSync } = require('node:fs');
const Module = require('node:module');
const { transformSync } = require('@swc/core');

Module._extensions['.ts'] = (module, filename) => {
  const source = readFileSync(filename, 'utf8').replaceAll("from '../../", "from '../../dist/");
  const options = { filename, module: { type: 'commonjs' }, jsc: { target: 'es2022' } };
  module._compile(transformSync(source, options).code, filename);
};
