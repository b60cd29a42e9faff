// Opens a follow-up or a ticket's run on its branch as that is now.
import type { Origin } from '../../client/history/origin';
import type { PublishPlan } from '../../workflows/contract/job';
import type { Leftover, TicketRun } from '../../workflows/contract/run';
import { leftoverOf } from '../../workflows/contract/tree';
import { clip } from '../../workflows/support/text';
import type { Services } from '../pod/services';
import { RunFault, unlessRunFault } from '../support/failures';
import { type Checkpoint, pathOfConflict, readCheckpoint, writeCheckpoint } from '../workspaces/git/checkpoint-format';
import { copyLfs } from '../workspaces/git/lfs';
import { isAncestor, mergeBaseOf, mergeCommits, readable, show } from '../workspaces/git/objects';
import { newLine } from '../workspaces/git/remote';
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

export async function openOnBranch(services: Services, opened: RunWorkspace, opening: Opening, signal: AbortSignal) {
  const { checkpoints } = services;
  const { key, plan, origin, ticket, named } = opening;
  const { repo, branch } = plan;
  const source = checkpoints.source(repo);
  const request = await findRequest(services, plan, signal);
  const open = request?.state === 'open' ? request : undefined;
  const workspace = origin?.terms.workspace.kind === 'checkout' ? origin.terms.workspace : undefined;
  const place = {
    branch,
    base: workspace?.base ?? '',
    ref: open?.base ?? (named && (ticket ?? !plan.previous) ? named : workspace)?.ref,
  };
  const tips = await sync.findTips(source, place, { gitDir: source.clone, signal });
  const { tip, baseTip, baseBranch } = tips;
  if (!baseTip) throw new RunFault(`The repo ${repo} has no branch ${place.ref ?? 'that is its default'}.`);

  return checkpoints.withScratchRepository({ repo, folder: opened.folder, signal }, async (options) => {
    const signature = { author: await checkpoints.author() };
    const { last, start, published, hasPushed } = await findEarlier(services, opening, tip, options);
    const head = await sync.findHead(tips, open ? [] : [tip, published], signature, options);
    const merged = (head !== tip && (tip ?? plan.previous) !== undefined) || undefined;
    const fork = await mergeBaseOf([head, baseTip], options);
    if (!fork) throw new RunFault(`The branch ${branch} of ${repo} shares no history with ${baseBranch}.`);

    const recorded =
      (hasPushed ? origin?.publication?.since : undefined) ?? origin?.terms.job?.since ?? workspace?.base;
    const known =
      last && recorded && (await checkpoints.remote.has(last.key, recorded, options)) ? recorded : undefined;
    const mayStay =
      !ticket &&
      !merged &&
      last &&
      !(await sync.hasMoved(tip, start ?? last.base, { ...place, ref: workspace?.ref }, options));
    // After a join at the push, or a merge that the push concluded, the checkpoint is behind the branch.
    const isBehind = async ({ tree, state }: Checkpoint) =>
      tree !== (await show('%T', head, options)) || state.conflicts.length > 0 || 'MERGE_HEAD' in state.files;
    const stays = mayStay && !(hasPushed && (await isBehind(last)));

    let since: string | undefined = head;
    if (stays) since = named && !published ? undefined : known;
    else if (head === tip && known && start) since = await sync.carrySince(known, start, head, baseTip, options);
    else if (head === tip) since = await sync.sinceByAuthor(fork, head, signature.author.email, options);

    const hasLeftover = !hasPushed && (ticket !== undefined || !named);
    const leftover = hasLeftover && last ? { ...last, checkpoint: last.commit, start: start ?? last.base } : undefined;
    const files = stays
      ? undefined
      : await sync.filesOn(
          head,
          tips,
          { leftover, ...(ticket && { mergeBase: ticket.mergeBase }) },
          signature,
          options,
        );
    // The setup may have privileges, so it runs on a commit of the base, or on the one that the user has named.
    const keepsBase =
      !ticket &&
      last &&
      head === tip &&
      (await isAncestor(last.base, head, options)) &&
      !(await isAncestor(last.base, fork, options));
    const at = files?.merging ?? (keepsBase ? last.base : fork);
    const begun = await opened.begin(stays ? (named ?? { from: last }) : { ref: baseBranch, at }, signal);

    await checkpoints.remote.obtain(key, [begun.commit], options);
    const first = await readCheckpoint(begun, options);
    const contents = files ? await sync.contentsOn(first, branch, files, last?.state, options) : first;
    const state = sync.withOrigin(contents.state, [
      [baseBranch, baseTip],
      [branch, tip],
    ]);
    const { commit } = await writeCheckpoint(first, { ...contents, state }, signature.author, options);
    if (first.uses?.includes('lfs'))
      await copyLfs([commit, `^${first.commit}`], source.address, await checkpoints.remote.reach(), options);
    const kept = new Set([commit, since ?? commit].filter((id) => id !== begun.commit && id !== begun.base));
    if (kept.size > 0)
      await checkpoints.remote.push(
        [...kept].map((id) => `${id}:${newLine(key)}`),
        options,
      );

    const isOnBranch = tip !== undefined && head !== baseTip && (!stays || published !== undefined);
    const pullRequestUrl = request || merged ? open?.url : plan.previous?.pullRequestUrl;
    const previous = isOnBranch ? { branch, commit: tip, pullRequestUrl } : undefined;
    const withBase = files?.merging || head !== tip ? undefined : await mergeCommits(head, baseTip, options);
    const listed = (paths: string[]) => clip([...new Set(paths)].map(readable).join(', '), 2000);
    const notice = [
      merged && `The branch ${branch} has been merged or deleted, so you start from today's ${baseBranch}.`,
      !merged &&
        !stays &&
        tip &&
        tip !== start &&
        `You are on ${branch} as it is now, which may have commits of others: see "git log". Keep their changes.`,
      files &&
        leftover &&
        files.tree !== (await show('%T', files.head, options)) &&
        'Earlier work that is not published yet is in the files, uncommitted.',
      files?.merging && `origin/${baseBranch} is merged in. Do not undo that.`,
      files?.conflicts.length &&
        `There are conflicts in ${listed(files.conflicts.map(pathOfConflict))}. Resolve each, so that no marker is left, and "git add" it.`,
      withBase?.isClean === false &&
        `The branch conflicts with its base in ${listed(withBase.conflicts)}. "git merge origin/${baseBranch}" shows how.`,
    ];
    return {
      base: begun.base,
      ref: stays ? (named ?? workspace)?.ref : baseBranch,
      checkpoint: commit,
      plan: { ...plan, previous, merged },
      since: since === begun.base ? undefined : since,
      settingsAt: ticket && baseTip,
      hasPushed,
      notice: notice.filter(Boolean).join(' '),
    };
  });
}

/**
 * The earlier run's last checkpoint, and what the chain last knew to be on the branch. `start` is that commit, or else
 * the base. If the run `hasPushed`, its work is all in there. Otherwise it is what differs from there.
 */
async function findEarlier(
  { checkpoints }: Services,
  { plan, origin, ticket }: Opening,
  tip: string | undefined,
  options: GitOptions,
) {
  const { remote } = checkpoints;
  const work: Leftover | undefined = origin ? leftoverOf(origin.terms, origin.checkpoint) : ticket?.leftover;
  if (!work) return {};
  // A ticket that has waited for longer than checkpoints are kept goes on with what is published.
  const obtaining = remote.obtain(work.key, [work.base, work.checkpoint], options).then(() => true);
  if (!(await (ticket ? obtaining.catch(unlessRunFault) : obtaining))) return {};
  const last = { ...(await readCheckpoint({ base: work.base, commit: work.checkpoint }, options)), key: work.key };

  // A run that was stopped during its push may have no record of it. The branch then has the commit of its last look.
  const looked = origin?.isFinished && !origin.report?.published ? origin.report?.inspection?.commit : undefined;
  const isUnrecorded =
    looked &&
    tip &&
    (await remote.has(work.key, looked, options)) &&
    looked !== work.base &&
    (await isAncestor(looked, tip, options));
  const recorded = isUnrecorded && !origin?.publication?.isPushed ? looked : plan.previous?.commit;
  const published = await obtainPublished(
    checkpoints,
    { ...work, repo: plan.repo },
    origin ? recorded : work.start,
    options,
  );
  const hasPushed = origin?.publication?.isPushed === true || recorded !== plan.previous?.commit;
  const isInBase = !published || (await isAncestor(published, work.base, options));
  return {
    last,
    published,
    hasPushed,
    start: isInBase ? (hasPushed && !published ? undefined : work.base) : published,
  };
}
