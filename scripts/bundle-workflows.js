// Workers load this bundle, which spares each of them a webpack run at start.
const { writeFile } = require('node:fs/promises');
const { bundleWorkflows, PREBUILT_BUNDLE } = require('../dist/workers/workflow-bundle');

bundleWorkflows().then(({ code }) => writeFile(PREBUILT_BUNDLE, code));
