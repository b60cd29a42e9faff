import { basename } from 'node:path';
import type { ActivityInput } from '../../workflows/contract/activities';
import { FAILURE, isFailure } from '../../workflows/contract/failures';
import type { CommandOutcome } from '../../workflows/contract/job';
import { type OutputFile, OutputFiles } from '../sandbox/output';
import type { ActivityContext } from '../support/activity-context';
import { RunFault } from '../support/failures';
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
  // The model's checkout lends its objects, and knows the hosts that the starting setup reached.
  const model = { services, scope, activity, workspace: await restoreWorkspace(services, scope, activity) };
  const { signal } = activity;
  const blockedHosts = new Set<string>();
  const noted = (outcome: CommandOutcome) => (outcome.blockedHosts?.forEach((host) => blockedHosts.add(host)), outcome);
  const check = async (place: JobPlace, prepared?: CommandOutcome): Promise<CommandOutcome> =>
    prepared && !noted(prepared).passed
      ? { ...prepared, output: `${SETUP_FAILED}\n${prepared.output}` }
      : noted(await throughPipeline(place, { name: 'check', command, run: runInSandbox }));

  let prepared: CommandOutcome | undefined;
  let outcome = await inNewFolder(model, async (place) => {
    await place.workspace.clone(checkpoint, commit, signal);
    if (setup) prepared = await setUp(place, setup, commit);
    return check(place, prepared);
  });

  const mayLackAccess = setup && privilegesOf(model, setup) && commit !== source.base;
  if (mayLackAccess && prepared?.passed === false && !prepared.blocked) {
    const withoutAccess = await inNewFolder(model, async (place) => {
      await place.workspace.clone(checkpoint, source.base, signal);
      return throughPipeline(place, { name: 'setup', command: setup, run: runSetupInSandbox });
    });
    if (!withoutAccess.passed) {
      outcome = await inNewFolder(model, async (place) => {
        const setUpAtBase = async () => void (prepared = await setUp(place, setup, source.base));
        await place.workspace.clone(checkpoint, commit, signal, setUpAtBase);
        return { ...(await check(place, prepared)), setupOfStart: true };
      });
    }
  }
  return {
    ...outcome,
    blockedHosts: blockedHosts.size > 0 ? [...blockedHosts] : undefined,
    ...(model.workspace.takeRemade() && { remade: true }),
  };
}

/** Lends a workspace with the hosts of the model's. Its output names the model's paths, and is kept in the model's /tmp. */
function inNewFolder(model: JobPlace, use: (place: JobPlace) => Promise<CommandOutcome>): Promise<CommandOutcome> {
  const { confinement, folder } = model.workspace;
  return model.services.runs.lend(model.scope, async (workspace) => {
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
