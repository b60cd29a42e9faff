import { Remote } from './remote';
import { git } from './run-git';

/** A patch that `git apply` takes on a clean checkout of `base`. */
export function diffCheckpoints(run: { remote: string; key: string; base: string; commit: string }): Promise<Buffer> {
  const remote = new Remote(run.remote);
  return remote.inspect(async (options) => {
    await remote.obtain(run.key, [run.commit, run.base], options);
    return git(['diff-tree', '--patch', '--binary', '--full-index', run.base, run.commit, '--'], options);
  });
}
