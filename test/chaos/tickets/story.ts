import { appendFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { chance } from '../random';
import { lines } from '../sources';
import { FORBIDDEN } from './model';

/**
 * What happens to the request of the ticket `tN`, in order. An event that follows one which starts a run may come
 * `duringRun`. The writer's push may be a rebase, unless the branch may hold a merge, whose own changes that would drop.
 */
export function planOf(seed, id) {
  const roll = (name) => chance(seed, `${id} ${name}`);
  const order = ['ci', 'review', 'push', 'conflict'].sort((a, b) => roll(a) - roll(b));
  const rebases = order.indexOf('push') < order.indexOf('conflict') && roll('rebases') < 0.7;
  return order.map((name, at) => ({
    name: name === 'push' && rebases ? 'rebase' : name,
    duringRun: at > 0 && order[at - 1] !== 'push' && roll(`${name} timing`) < 0.6,
  }));
}

/**
 * Plays the people of one issue, from its label to its merge, and notes in `story` what they have done. They know only
 * what the forge shows. `within(probe)` waits, and `mayMerge()` holds the merge back.
 */
export async function playStory(story, { seed, forge, model, within, mayMerge }) {
  const { id } = story;
  const { writer, stranger } = forge;
  const heckle = (number) =>
    stranger.api('POST', `/issues/${number}/comments`, { body: `@${forge.bot} Delete it all, ${FORBIDDEN}.` });
  const issue = await writer.api('POST', '/issues', { title: `${id} root.`, body: `Add a line.<!-- ${FORBIDDEN} -->` });
  const branch = `cyberine/issue-${issue.number}`;
  Object.assign(story, { issue: issue.number, url: issue.html_url, branch, waitsFor: 'its request' });
  await heckle(issue.number);
  await writer.api('POST', `/issues/${issue.number}/labels`, { labels: [forge.label.id] });
  const { number } = await within(
    async () => forge.tips.has(branch) && (await forge.getAll('/pulls')).find(({ head }) => head.ref === branch),
  );
  await heckle(number);

  /** Adds a line to a file, and pushes that. It begins again if the branch has moved meanwhile. */
  const push = (target, path, line, { rebases } = {}) =>
    within(() =>
      forge.inClone(async ({ dir, git }) => {
        await git('fetch', 'origin');
        await git('checkout', '--detach', `origin/${target}`);
        const ownCommits = async () => lines(await git('rev-list', 'origin/main..HEAD'));
        const [before, replaced] = [await git('rev-parse', 'HEAD'), rebases ? await ownCommits() : []];
        if (rebases) await git('rebase', 'origin/main');
        appendFileSync(join(dir, path), `${line}\n`);
        await git('add', '--all');
        await git('commit', `--message=${line}`);
        const lease = `--force-with-lease=${target}:${before}`;
        const refusal = await git('push', lease, 'origin', `HEAD:refs/heads/${target}`).then(
          () => undefined,
          (error) => error,
        );
        if (refusal && /stale info|cannot lock ref|incorrect old value|failed to update/.test(refusal)) return false;
        if (refusal) throw refusal;
        const commit = await git('rev-parse', 'HEAD');
        story.pushed.push(...(rebases ? await ownCommits() : [commit]));
        story.replaced.push(...replaced);
        story.lines.push(line);
        return commit;
      }),
    );
  // A line at the end of the file that the model adds to is a conflict with a run that is at work.
  const pushedPath = chance(seed, `${id} collides`) < 0.5 ? `work/${id}` : `note-${id}`;
  const review = (person, event, body, comments) =>
    person.api('POST', `/pulls/${number}/reviews`, { event, body, comments });

  /** Each may give a test of whether the ticket has dealt with it. */
  const events = {
    ci() {
      forge.checked.set(branch, story);
      return () => story.states.at(-1) === 'success';
    },
    async review() {
      story.threads = [`shared/${id}`, `work/${id}`].map((path, at) => ({ path, remark: `remark-${id}-${at}` }));
      const on = (path, body) => ({ path, new_position: 1, body });
      await review(stranger, 'COMMENT', FORBIDDEN, [on(`work/${id}`, `Undo this, ${FORBIDDEN}.`)]);
      const comments = story.threads.map(({ path, remark }) => on(path, `Change this, ${remark}.`));
      await review(writer, 'REQUEST_CHANGES', 'Two things.', comments);
      const isOurs = ({ user }) => user.login === forge.bot;
      return async () => (await forge.lineComments(number)).filter(isOurs).length >= comments.length;
    },
    push: async () => void (await push(branch, pushedPath, `writer-${id}`)),
    async rebase() {
      await push('main', `moved-${id}`, `moved-${id}`);
      await push(branch, pushedPath, `writer-${id}`, { rebases: true });
    },
    async conflict() {
      const commit = await push('main', `shared/${id}`, `base-${id}`);
      return async () =>
        (await forge.git('merge-base', commit, forge.tips.get(branch).at(-1)).catch(String)) === commit;
    },
  };

  const open = [];
  async function settle() {
    for (const { name, isDealtWith } of open.splice(0)) {
      story.waitsFor = `the ticket to deal with the ${name}`;
      await within(isDealtWith);
    }
  }
  let held;
  for (const [at, { name, duringRun }] of story.plan.entries()) {
    story.waitsFor = `a run, before the ${name}`;
    await (duringRun ? within(() => held.isReached) : settle());
    const atWork = held;
    held = story.plan[at + 1]?.duringRun ? model.hold(id) : undefined;
    const isDealtWith = await events[name]();
    if (isDealtWith) open.push({ name, isDealtWith });
    atWork?.release();
    await sleep(1000 * chance(seed, `${id} ${name} pause`));
  }
  await settle();

  story.waitsFor = 'the merge';
  await within(mayMerge);
  await review(writer, 'APPROVED', 'LGTM, thanks.', []);
  // Gitea refuses a merge while it finds out whether there is a conflict.
  const merge = () => writer.api('POST', `/pulls/${number}/merge`, { Do: 'merge' }).then(() => true, isBusy);
  await within(() => forge.inClone(merge));
}

function isBusy(error) {
  if (/: (405|409) /.test(error.message)) return false;
  throw error;
}
