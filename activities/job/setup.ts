import type { ActivityInput, Scope } from '../../workflows/contract/activities';
import type { CommandOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { clip } from '../../workflows/support/text';
import type { Privileges } from '../sandbox/confinement';
import type { TreeNetwork } from '../sandbox/network';
import { beforeAnyEffect } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';
import type { ToolContext } from '../tools/tool';
import { remove } from '../support/remove';
import { type JobPlace, type JobServices, rootAgent, runInSandbox, throughPipeline } from './command';
import { setupFingerprint } from './setup-cache/fingerprint';

const FROM_CACHE = { passed: true, output: "[Its files came from the worker's cache.]" };

class SetupFailed extends Error {
  constructor(readonly outcome: CommandOutcome) {
    super(`The setup failed on a new checkout: ${clip(outcome.output, LIMITS.errorText - 100)}`);
  }
}

/** A tree's first setup. */
export function runSetup(
  services: JobServices,
  { scope, command }: ActivityInput<'runSetup'>,
  activity: ActivityContext,
): Promise<CommandOutcome> {
  return beforeAnyEffect(async () => {
    const place = { services, scope, activity, workspace: await services.runs.enter(scope) };
    const { workspace } = place;
    try {
      if (scope.checkpoint === undefined)
        return await workspace.asWriter(undefined, activity, () => setUp(place, command));
      let outcome: CommandOutcome = FROM_CACHE;
      const setUpAtBase = async () => void (outcome = await setUp(place, command));
      await workspace.restore(scope.checkpoint, activity, setUpAtBase, true);
      return outcome;
    } catch (error) {
      if (error instanceof SetupFailed) return error.outcome;
      throw error;
    }
  });
}

/**
 * Puts a checkout at its checkpoint, and runs its setup if it is made anew. The setup has already passed once, so a
 * failure now counts as a fault of this pod.
 */
export async function restoreWorkspace(services: JobServices, scope: Scope, activity: ActivityContext) {
  const { setup = '' } = scope;
  const workspace = await services.runs.enter(scope);
  const setUpAgain = async () => {
    activity.waitingFor = `Its checkout is new, so its setup runs again: ${setup}`;
    await setUp({ services, scope, activity, workspace }, setup).finally(() => (activity.waitingFor = undefined));
  };
  await workspace.restore(scope.checkpoint, activity, setup ? setUpAgain : undefined);
  return workspace;
}

async function setUp(place: JobPlace, command: string): Promise<CommandOutcome> {
  const privileges = privilegesOf(place, command);
  const run = (final: string, context: ToolContext) => runCached(place, final, context, privileges);
  const outcome = await throughPipeline(place, { name: 'setup', command, run });
  if (!outcome.passed) throw new SetupFailed(outcome);
  return outcome;
}

/** Only the agent's own command gets its privileges, and only in a checkout: a folder may hold what a model wrote earlier. */
function privilegesOf(place: JobPlace, command: string): Privileges | undefined {
  const { setup, setupPrivileges } = rootAgent(place);
  return command === setup && place.scope.workspace.kind === 'checkout' ? setupPrivileges : undefined;
}

async function runCached(
  place: JobPlace,
  command: string,
  context: ToolContext,
  privileges?: Privileges,
): Promise<CommandOutcome> {
  const { services, scope, workspace, activity } = place;
  const source = scope.workspace;
  // A folder may hold what a model wrote earlier, so its setup has the model's network.
  if (source.kind !== 'checkout') return runInSandbox(command, context);

  const { signal, confinement } = context;
  const { ownFolders, network, sandboxed } = confinement;
  // When a checkout is made again on its pod, these hold the model's files, which must neither run nor reach the cache.
  const clear = () => Promise.all(Object.values(ownFolders).map(remove));
  const run = async () => {
    await clear();
    const inNetwork = (wide?: TreeNetwork) => runInSandbox(command, context, { privileges, network: wide });
    return network ? network.forSetup(inNetwork) : inNetwork();
  };
  if (source.repo === undefined) return run();

  const workTree = workspace.root;
  await clear();
  const fingerprint = await setupFingerprint({
    command,
    workTree,
    repo: source.repo,
    subdir: source.subdir,
    commit: source.base,
    blobs: await workspace.baseBlobs(signal),
    sandboxed,
    // A setup may pass without a download that was refused, so it runs again when other hosts are allowed.
    extra: [privileges && rootAgent(place).id, network?.listed, confinement.homeFiles],
  });
  let outcome: CommandOutcome = FROM_CACHE;
  const steps = {
    async run() {
      outcome = await run();
      if (!outcome.passed) return undefined;
      const ignored = await workspace.ignoredPaths(signal);
      // Without the sandbox, a setup that leaves nothing in the checkout has probably installed where no copy is taken.
      return sandboxed || ignored.length > 0 ? ignored : undefined;
    },
    hosts: () => network?.setupHosts,
    onWait: (reason?: string) => (activity.waitingFor = reason),
  };
  const cached = await services.setupCache.restoreOrRun(fingerprint, { workTree, ...ownFolders }, steps, signal);
  if (cached) network?.allow(cached.hosts ?? []);
  return outcome;
}
