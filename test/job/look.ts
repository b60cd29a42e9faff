import { lookAtWork } from '../../activities/job/look';
import { watchNamedFiles } from '../../activities/pipeline/written-files';
import { CheckpointStore } from '../../activities/workspaces/checkout';
import { opened, shell, signal, sourceRepo, write } from '../checkpoints/fixtures';
import { folder } from '../support/files';

/** A run whose `call` is a command or a `write_file`, and whose `look` runs on its pod or on one with no checkout. */
export async function job(files) {
  const repo = sourceRepo(files);
  const run = await opened({ repo });
  const { workspace, base, remote } = run;
  let checkpoint = run.commit;
  const call = async (input) => {
    const done = await workspace.write(checkpoint, run.work, async () => {
      const note = watchNamedFiles(workspace, typeof input === 'string' ? { command: input } : input);
      if (typeof input === 'string') shell(workspace.root, input);
      else write(workspace.root, { [input.path]: input.content });
      await note();
      return {};
    });
    checkpoint = done.checkpoint ?? checkpoint;
  };
  const checkpoints = new CheckpointStore({ cacheDir: folder(), remote });
  const look = ({ check, on = workspace } = {}) => {
    const work = { key: run.key, base, checkpoint, task: 'Mend it' };
    const input = { scope: { workspace: { kind: 'none' } }, repo, work, check, earlier: [] };
    return lookAtWork({ checkpoints, runs: { enter: async () => on } }, input, { signal });
  };
  return { ...run, repo, call, look };
}

/** Each concern as its weight and the place that ends its text. */
export const places = ({ concerns }) =>
  concerns.map(({ weight, text }) => `${weight} ${text.replace(/^.*(:| in) |\.$/g, '')}`);
