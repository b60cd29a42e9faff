import { join } from 'node:path';
import { workerFiles } from '../../workers/worker-files';
import { folder } from '../support/files';
import { toolsIn } from './harness';

/** The built-in tools in a `dir`, on a worker whose own files there are `settings`. */
export async function toolsInDir(dir, { settings = [], servers = [], home = folder(), ...options } = {}) {
  const hidden = settings.map((path) => join(dir, path));
  const warnings = [];
  const tools = await toolsIn(dir, {
    mode: 'required',
    isUsers: true,
    hidden,
    guard: { home, workerFiles: (root) => workerFiles(root, hidden, servers) },
    warn: (message) => warnings.push(message),
    ...options,
  });
  return { ...tools, home, warnings };
}
