import { basename } from 'node:path';
import type { ActivityInput } from '../../workflows/contract/activities';
import { FAILURE, isFailure } from '../../workflows/contract/failures';
import type { CommandOutcome } from '../../workflows/contract/job';
import { type OutputFile, OutputFiles } from '../sandbox/output';
import type { ActivityContext } from '../support/activity-context';
import { RunFault } from '../support/failures';
import { findSubdir } from '../workspaces/roots';
import {
  type JobPlace,
  type JobServices,
  rootAgent,
  runInSandbox,
  runSetupInSandbox,
  throughPipeline,
} from './command';
import { privilegesOf, restoreWorkspace, setUp } from './setup';

const SETUP_FAILED = '[The setup failed, so the check could not start. This is the output of the setup.]';

/** What the check itself writes, such as a coverage report, is no part of the work and is undone. */
export async function runCheck(
  services: JobServices,
  { scope, command }: ActivityInput<'runCheck'>,
  activity: ActivityContext,
): Promise<CommandOutcome> {
  const workspace = await services.runs.enter(scope);
  const place = { services, scope, activity, workspace };
  rootAgent(place);
  // The check must see the files that are published, and background processes may have written since the last call.
  const saving = workspace.background?.state && workspace.saveBackgroundWork(scope.checkpoint, activity);
  const checkpoint = await saving?.catch((error: unknown) => {
    // What cannot be saved is undone by the restore.
    if (isFailure(error, FAILURE.unsaved)) return undefined;
    throw error;
  });
  const current = checkpoint ?? scope.checkpoint;
  await restoreWorkspace(services, { ...scope, checkpoint: current }, activity);
  const check = () => throughPipeline(place, { name: 'check', command, run: runInSandbox });
  const outcome = await workspace.asWriter(current, activity, check);
  return { ...outcome, checkpoint, ...(workspace.takeRemade() && { remade: true }) };
}

/** Checks a commit as CI would: a new checkout, then the setup, then the check, with nothing else of the model's. */
export async function checkCommit(
  services: JobServices,
  { scope, command, commit }: ActivityInput<'checkCommit'>,
  activity: ActivityContext,
): Promise<CommandOutcome> {
  const { setup, checkpoint, workspace: source } = scope;
  if (source.kind !== 'checkout' || checkpoint === undefined) throw new RunFault('Only a checkout has commits.');
  const { base, subdir } = source;
  // The model's checkout lends its objects, and knows the hosts that the starting setup reached.
  const model = { services, scope, activity, workspace: await restoreWorkspace(services, scope, activity) };
  const blockedHosts = new Set<string>();
  const noted = (outcome: CommandOutcome) => (outcome.blockedHosts?.forEach((host) => blockedHosts.add(host)), outcome);

  /** Sets up a new checkout of `first`, and checks `commit` there. */
  const tryFrom = (first: string) =>
    inNewCheckout(model, checkpoint, first, async (place): Promise<CommandOutcome & { inSetup?: true }> => {
      // Commands would start at the top instead, where the same words may run another check.
      if (subdir && !findSubdir(place.workspace.root, subdir))
        return { passed: false, output: `[The commit has no folder ${subdir}, where the check must start.]` };
      const prepared = setup ? noted(await setUp(place, setup, first)) : undefined;
      if (prepared?.passed === false)
        return { ...prepared, output: `${SETUP_FAILED}\n${prepared.output}`, inSetup: true };
      if (first !== commit) await place.workspace.switchTo(checkpoint, commit, activity.signal);
      return noted(await throughPipeline(place, { name: 'check', command, run: runInSandbox }));
    });
  /** A setup that passes on the base without its access fails on the commit for the model's changes. */
  const needsAccess = async () => {
    if (!setup || !privilegesOf(model, setup) || commit === base) return false;
    const unprivileged = { name: 'setup', command: setup, run: runSetupInSandbox } as const;
    return !(await inNewCheckout(model, checkpoint, base, (place) => throughPipeline(place, unprivileged))).passed;
  };

  const own = await tryFrom(commit);
  const setupOfStart = own.inSetup && !own.blocked && (await needsAccess());
  const { passed, output, blocked } = setupOfStart ? await tryFrom(base) : own;
  return {
    passed,
    output,
    blocked,
    ...(blockedHosts.size > 0 && { blockedHosts: [...blockedHosts] }),
    ...(setupOfStart && { setupOfStart }),
    ...(model.workspace.takeRemade() && { remade: true }),
  };
}

/** Lends a checkout with the hosts of the model's. Its output names the model's paths, and is kept in the model's /tmp. */
function inNewCheckout<Outcome extends CommandOutcome>(
  model: JobPlace,
  checkpoint: string,
  commit: string,
  use: (place: JobPlace) => Promise<Outcome>,
): Promise<Outcome> {
  const { confinement, folder } = model.workspace;
  return model.services.runs.lend(model.scope, async (workspace) => {
    await workspace.clone(checkpoint, commit, model.activity.signal);
    const renamed = (text: string) => text.replaceAll(basename(workspace.folder), basename(folder));
    workspace.outputs = new (class extends OutputFiles {
      override create(): OutputFile {
        const file = super.create();
        return { ...file, add: (text) => file.add(renamed(text)) };
      }
    })(confinement.tmp);
    workspace.confinement.network?.allow(confinement.network?.setupHosts ?? []);
    const outcome = await use({ ...model, workspace });
    return { ...outcome, output: renamed(outcome.output) };
  });
}
