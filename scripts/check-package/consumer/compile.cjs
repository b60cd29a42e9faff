// `node compile.cjs FOLDER` does what `tsc -p FOLDER` does, but checks only that project and cyberine-loop's declarations.
// Other packages' declarations are not ours to keep consistent, and checking them would take most of the time.
const assert = require('node:assert/strict');
const { resolve } = require('node:path');
const ts = require('typescript');

const folder = resolve(process.argv[2]);
const config = ts.parseJsonConfigFileContent(require(`${folder}/tsconfig.json`), ts.sys, folder);
const program = ts.createProgram(config.fileNames, config.options);
const filesIn = (part) => program.getSourceFiles().filter(({ fileName }) => fileName.includes(part));
const declarations = filesIn('/node_modules/cyberine-loop/dist/');
assert.notEqual(declarations.length, 0);

// File by file, because a check or an emit of the whole program would check every package.
const sources = filesIn(`${folder}/`);
const all = [
  ...config.errors,
  ...[...sources, ...declarations].flatMap((file) => ts.getPreEmitDiagnostics(program, file)),
  ...sources.flatMap((file) => program.emit(file).diagnostics),
];
assert.ok(all.length === 0, ts.formatDiagnostics(all, ts.createCompilerHost(config.options)));
