// Opens a follow-up or a ticket's run on its branch as that is now.
import type { Origin } from '../../client/history/origin';
import type { PublishPlan } from '../../workflows/contract/job';
import type { TicketRun } from '../../workflows/contract/run';
import { leftoverOf } from '../../workflows/contract/tree';
import { clip } from '../../workflows/support/text';
import type { Services } from '../pod/services';
import { RunFault } from '../support/failures';
import { pathOfConflict, readCheckpoint, writeCheckpoint } from '../workspaces/git/checkpoint-format';
import { copyLfs } from '../workspaces/git/lfs';
import { isAncestor, mergeBaseOf, mergeCommits, readable, show } from '../workspaces/git/objects';
import type { GitOptions } from '../workspaces/git/run';
import * as sync from '../workspaces/sync';
import type { RunWorkspace } from '../workspaces/workspace';
import { obtainPublished } from './commits';
import { findRequest } from './pull-request';

interface Opening {
  key: string;
  plan: PublishPlan;
  origin?: Origin;
  ticket?: TicketRun;
  /** The input's own workspace. Unless it is a ticket's, the run starts without the earlier run's files. */
  named?: { ref?: string };
}

export type OnBranch = Awaited<ReturnType<typeof openOnBranch>>;

/** The run goes on in the earlier run's checkout if its branch is as that left it, and otherwise in a new one. */
export async function openOnBranch(services: Services, opened: RunWorkspace, opening: Opening, signal: AbortSignal) {
  const { checkpoints } = services;
  const { key, plan, origin, ticket, named } = opening;
  const { repo, branch } = plan;
  const source = checkpoints.source(repo);
  const request = await findRequest(services, plan, signal);
  const open = request?.state === 'open' ? request : undefined;
  const before = origin?.terms.workspace.kind === 'checkout' ? origin.terms.workspace : { base: '', ref: undefined };
  const ref = open?.base ?? (named && (ticket ?? !plan.previous) ? named : before).ref;
  const tips = await sync.findTips(source, { branch, base: before.base, ref }, signal);
  const { tip, baseTip, baseBranch } = tips;
  if (!baseTip || (ticket && ref && baseBranch !== ref)) throw new RunFault(`The repo ${repo} has no branch ${ref}.`);

  return checkpoints.withScratchRepository({ repo, folder: opened.folder, signal }, async (options) => {
    const signature = { author: await checkpoints.author() };
    const earlier = await findEarlier(services, opening, tip, options);
    const published = earlier?.start === earlier?.base ? undefined : earlier?.start;
    const { head, isOver } = await sync.findHead(tips, { published, state: request?.state }, signature, options);
    const merged = plan.previous || head !== baseTip ? isOver : undefined;
    const fork = await mergeBaseOf([head, baseTip], options);
    if (!fork) throw new RunFault(`The branch ${branch} of ${repo} shares no history with ${baseBranch}.`);

    let begun, files, since;
    const hasMoved =
      !earlier || merged || (await sync.hasMoved(tip, { ...before, branch, start: earlier.start }, options));
    if (!ticket && !hasMoved && !earlier.isBehind) {
      begun = await opened.begin(named ?? { from: earlier }, signal);
      since = named && !plan.previous ? undefined : earlier.since;
    } else {
      const leftover = earlier?.hasPushed || (named && !ticket) ? undefined : earlier;
      files = await sync.filesOn(head, tips, { leftover, mergeBase: ticket?.mergeBase }, signature, options);
      // The setup may have privileges, so it runs on a commit of the base, or on the one that the user has named.
      const own = !ticket && earlier && (await isAncestor(earlier.base, head, options)) ? earlier.base : fork;
      const at = files.merging ?? ((await isAncestor(own, fork, options)) ? fork : own);
      begun = await opened.begin({ ref: baseBranch, at }, signal);
      if (isOver) since = head;
      else if (earlier?.since) since = await sync.carrySince(earlier.since, earlier.start, head, baseTip, options);
      else since = await sync.sinceByAuthor(fork, head, signature.author.email, options);
    }

    await checkpoints.remote.obtain(key, [begun.commit], options);
    const first = await readCheckpoint(begun, options);
    const contents = files ? await sync.contentsOn(first, branch, files, earlier?.state, options) : first;
    const state = sync.withOrigin(contents.state, { [baseBranch]: baseTip, [branch]: tip });
    const { commit } = await writeCheckpoint(first, { ...contents, state }, signature.author, options);
    if (first.uses?.includes('lfs'))
      await copyLfs([commit, `^${first.commit}`], source.address, await checkpoints.remote.reach(), options);
    await checkpoints.remote.keep(key, [commit, since], options);

    const isOnBranch = head !== baseTip && (files ?? plan.previous ?? earlier?.hasPushed);
    const pullRequestUrl = request || merged ? open?.url : plan.previous?.pullRequestUrl;
    const withBase = files?.merging || isOver ? [] : (await mergeCommits(head, baseTip, options)).conflicts;
    const conflicts = files?.conflicts.map(pathOfConflict) ?? [];
    const notice = [
      merged && `The branch ${branch} has been merged, so you start from today's ${baseBranch}.`,
      hasMoved && !isOver && `You are on ${branch} as it is now. Keep what others have done: see "git log".`,
      files?.hasLeftover && 'Earlier work that is not published yet is in the files, uncommitted.',
      files?.merging && `origin/${baseBranch} is merged in. Do not undo that.`,
      conflicts.length > 0 && `There are conflicts in ${listed(conflicts)}. Resolve each, and "git add" the file.`,
      withBase.length > 0 && `The branch conflicts with origin/${baseBranch} in ${listed(withBase)}.`,
    ];
    return {
      base: begun.base,
      ref: files ? baseBranch : (named ?? before).ref,
      checkpoint: commit,
      plan: { ...plan, previous: isOnBranch ? { branch, commit: tip ?? head, pullRequestUrl } : undefined, merged },
      since: since === begun.base ? undefined : since,
      settingsAt: ticket && baseTip,
      hasPushed: earlier?.hasPushed,
      hasSameFiles: contents.tree === earlier?.tree,
      notice: notice.filter(Boolean).join(' '),
    };
  });
}

const listed = (paths: string[]) => clip([...new Set(paths)].map(readable).join(', '), 2000);

/**
 * The earlier run's last checkpoint. `start` is what the chain last knew to be on the branch, or else the base. If the run
 * `hasPushed`, all its work is in that commit, and otherwise its work is what differs from there.
 */
async function findEarlier({ checkpoints }: Services, opening: Opening, tip: string | undefined, options: GitOptions) {
  const { plan, origin, ticket } = opening;
  const { remote } = checkpoints;
  const work = origin ? leftoverOf(origin.terms, origin.checkpoint) : ticket?.leftover;
  // A ticket that has waited for longer than checkpoints are kept goes on with what is published.
  if (!work || (ticket && !(await remote.has(work.key, work.checkpoint, options)))) return undefined;
  const { key, base } = work;
  await remote.obtain(key, [base, work.checkpoint], options);
  const last = await readCheckpoint({ base, commit: work.checkpoint }, options);

  // A run that was stopped during its push may have no record of it. The branch then has the commit of its last look.
  const { publication, report, isFinished, terms } = origin ?? {};
  const looked = isFinished && !publication?.isPushed ? report?.inspection?.commit : undefined;
  const isUnrecorded =
    looked &&
    looked !== work.start &&
    tip &&
    (await remote.has(key, looked, options)) &&
    (await isAncestor(looked, tip, options));
  const hasPushed = Boolean(isUnrecorded) || publication?.isPushed === true;
  const pushed = isUnrecorded ? looked : plan.previous?.commit;
  const found = await obtainPublished(checkpoints, { key, repo: plan.repo }, hasPushed ? pushed : work.start, options);
  const start = found && !(await isAncestor(found, base, options)) ? found : base;

  const recorded = terms && (publication?.since ?? terms.job?.since ?? base);
  const since = found && recorded && (await remote.has(key, recorded, options)) ? recorded : undefined;
  // After a join at the push, or a merge that the push has concluded, the checkpoint is behind the branch.
  const { tree, state } = last;
  const isOpen = state.conflicts.length > 0 || 'MERGE_HEAD' in state.files;
  const isBehind = hasPushed && (isOpen || tree !== (await show('%T', start, options)));
  return { ...last, key, start, since, hasPushed, isBehind };
}
