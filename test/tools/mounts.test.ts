import { join } from 'node:path';
import { planMounts } from '../../activities/sandbox/mounts';
import { isWithin } from '../../activities/support/paths';

// Test folders lie under /tmp, which the sandbox replaces whole, so these rules are checked on the plan.
const repository = join(__dirname, '../..');

function accessTo(path, layout) {
  const none = { readable: [], hidden: [], toolchains: [], workspaceRoots: [] };
  const plan = planMounts({ ...none, privateDir: '/nonexistent/run', userHome: '/nonexistent', ...layout });
  const innermost = plan.findLast((mount) => isWithin(path, mount.path));
  return innermost?.source ? 'none' : (innermost?.access ?? 'read');
}

test.each([repository, '/'])('under the root %s, neighbours are hidden and programs are not', (root) => {
  const layout = { workspace: join(repository, 'test'), workspaceRoots: [root] };
  expect(accessTo(join(repository, 'test/a'), layout)).toBe('write');
  expect(accessTo(join(repository, 'activities'), layout)).toBe('none');
  expect(accessTo('/usr/bin/env', layout)).toBe('read');
});

test('dotfiles in the home folder are hidden, unless they are a toolchain', () => {
  const [layout, dotfile] = [{ workspace: '/nonexistent/a', userHome: repository }, join(repository, '.gitignore')];
  expect(accessTo(dotfile, layout)).toBe('none');
  expect(accessTo(dotfile, { ...layout, toolchains: [dotfile] })).toBe('read');
});
