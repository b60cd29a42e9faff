// Uses the package outside the checkout. `tarball` and `git` install it as users do, and are the default.
// `packed` only unpacks the last build, and makes the quick checks.
import { withIsolatedHome } from '../isolated-home.mjs';
import { allChecks, quickChecks } from './checks.mjs';
import { install, sources, unpack } from './install.mjs';

async function report(project, [claim, check]) {
  try {
    const remark = await check(project);
    console.log(`  ok    ${claim}${remark ? `: ${remark}` : ''}`);
  } catch (error) {
    console.log(`  FAIL  ${claim}\n${error.message}\n${error.stdout ?? ''}`);
    process.exitCode = 1;
  }
}

async function checkPacked(root, env) {
  console.log('Unpacking the last build');
  const project = await unpack(root, env);
  await Promise.all(Object.entries(quickChecks).map((entry) => report(project, entry)));
}

async function checkInstalled(name, root, env) {
  if (!sources[name]) throw new Error(`Unknown source ${name}. Use packed, ${Object.keys(sources).join(' or ')}.`);
  console.log(`Installing from ${name}`);
  const project = await install(await sources[name](root), root, env);
  // One at a time, since one of them measures a time.
  for (const entry of Object.entries(allChecks)) await report(project, entry);
}

for (const name of process.argv.length > 2 ? process.argv.slice(2) : Object.keys(sources)) {
  await withIsolatedHome((root, env) => (name === 'packed' ? checkPacked(root, env) : checkInstalled(name, root, env)));
}
