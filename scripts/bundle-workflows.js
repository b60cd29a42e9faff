// Workers load this bundle, which spares each of them a webpack run at start.
const { readdirSync, statSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');

const dist = join(__dirname, '../dist');
const changedAt = (file) => statSync(join(dist, file), { throwIfNoEntry: false })?.mtimeMs ?? 0;
const modules = readdirSync(join(dist, 'workflows'), { recursive: true }).map((file) => join('workflows', file));
// The bundle also holds Temporal's packages, so an install outdates it too.
const inputs = [...modules, 'workers/workflow-bundle.js', '../node_modules/.package-lock.json'];

// Every suite builds before it runs, and tsc rewrites only what has changed.
if (inputs.some((file) => changedAt(file) >= changedAt('workflow-bundle.js'))) {
  const { bundleWorkflows, PREBUILT_BUNDLE } = require('../dist/workers/workflow-bundle');
  bundleWorkflows().then(({ code }) => writeFileSync(PREBUILT_BUNDLE, code));
}
