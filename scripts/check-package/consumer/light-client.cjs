const assert = require('node:assert/strict');

const heavy = () => Object.keys(require.cache).filter((file) => /\.node$|@temporalio.(worker|core-bridge)/.test(file));

require('cyberine-loop/client');
assert.deepEqual(heavy(), []);

// This shows that the probe sees such code when it is there.
require('cyberine-loop');
assert.notDeepEqual(heavy(), []);
