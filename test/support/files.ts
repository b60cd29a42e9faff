import { chmodSync, mkdirSync, mkdtempSync, realpathSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';

/** A new folder that holds `files`, given as `{ 'relative/path': content }`. It is removed after the last test. */
export function folder(files = {}) {
  const dir = realpathSync(mkdtempSync(join(process.env.CYBERINE_TEST_TMP ?? tmpdir(), 'f-')));
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

/** A `folder` whose files can be run. */
export function programs(files) {
  const dir = folder(files);
  for (const name of Object.keys(files)) chmodSync(join(dir, name), 0o755);
  return dir;
}
