// What docs/tutorial.md uses in place of a provider and of GitHub: a scripted model, and a real Gitea with one
// repository. Both listen on free ports of loopback until SIGTERM. `stand-ins.env` says where, once they are ready.
const { readdirSync, readFileSync, renameSync, rmSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');
const { createJiti } = require('jiti');

const PROJECT = join(__dirname, '../demo/project');
const LOCK_FILE = { name: 'cart', lockfileVersion: 3, packages: { '': { name: 'cart' } } };
const SETTINGS = 'setup: npm ci\ncheck: npm test\n';

async function main() {
  const jiti = createJiti(__filename);
  const { startScriptedModel } = await jiti.import('../../test/support/scripted-model.ts');
  const { startGitea } = await jiti.import('../../test/support/gitea.ts');
  const model = await startScriptedModel(require('./script'));
  const gitea = await startGitea();
  process.on('SIGTERM', () => Promise.all([model.close(), gitea.stop()]));

  const files = Object.fromEntries(readdirSync(PROJECT).map((name) => [name, readFileSync(join(PROJECT, name))]));
  const repo = await gitea.createRepo({
    ...files,
    'package-lock.json': JSON.stringify(LOCK_FILE),
    '.cyberine.yml': SETTINGS,
  });
  rmSync(repo.dir, { recursive: true });
  // So that a browser needs no login to see it.
  await gitea.api('PATCH', `/repos/${repo.project}`, { private: false });
  const writer = await gitea.addUser('writer');
  await gitea.api('PUT', `/repos/${repo.project}/collaborators/writer`, { permission: 'write' });
  await gitea.api('POST', `/repos/${repo.project}/labels`, { name: 'cyberine', color: '#00aabb' });

  const forWriter = { REPO_API: `${gitea.url}/api/v1/repos/${repo.project}`, WRITER_TOKEN: writer.token };
  const env = { MODEL_URL: model.baseURL, REPO: repo.url, GITEA_HOST: gitea.forge.host, ...gitea.env, ...forWriter };
  const lines = Object.entries(env).map(([name, value]) => `export ${name}='${value}'\n`);
  console.log(`Model: SCRIPTED. Its replies and token counts are canned.\nGitea: ${gitea.url}/${repo.project}`);
  writeFileSync('stand-ins.tmp', lines.join(''), { mode: 0o600 });
  renameSync('stand-ins.tmp', 'stand-ins.env');
}

main();
