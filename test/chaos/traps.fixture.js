const { appendFileSync, existsSync, unlinkSync, writeFileSync } = require('node:fs');
const { join } = require('node:path');

const STEPS = ['mergeChildren', 'pushBranch', 'openPullRequest', 'postAnswers', 'postStatus'];

function stepOf(activity, [input]) {
  if (activity === 'tellForge') return input.posts.length > 0 ? 'postAnswers' : 'postStatus';
  return activity === 'pushJoin' ? 'pushBranch' : activity;
}

/**
 * Interceptors that strike when a merge, a publication or a ticket's comment has been done, but not yet reported, which
 * a fault at a random moment seldom does. A file `dir/STEP` kills the one worker that takes it. In four workflows of
 * seven, the first result of each step is lost. Both are noted in `dir/struck`.
 */
module.exports = (dir) => ({
  worker: {
    activity: [
      ({ info: { activityType, workflowExecution } }) => ({
        inbound: {
          async execute(input, next) {
            const result = await next(input);
            const step = stepOf(activityType, input.args);
            if (!STEPS.includes(step)) return result;
            const run = workflowExecution.workflowId;
            const note = () => appendFileSync(join(dir, 'struck'), `${step}\n`);
            if (take(join(dir, step))) {
              note();
              process.kill(process.pid, 'SIGKILL');
            }
            const lostBefore = join(dir, `${run}-${step}`);
            if (Number(/(\d+)\D*$/.exec(run)[1]) % 7 > 3 || existsSync(lostBefore)) return result;
            writeFileSync(lostBefore, '');
            note();
            throw new Error(`The result of ${step} was lost on purpose.`);
          },
        },
      }),
    ],
  },
});

function take(file) {
  try {
    unlinkSync(file);
    return true;
  } catch {
    return false;
  }
}
