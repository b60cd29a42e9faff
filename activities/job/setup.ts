import { existsSync } from 'node:fs';
import { join } from 'node:path';
import type { ActivityInput, Scope } from '../../workflows/contract/activities';
import type { CommandOutcome } from '../../workflows/contract/job';
import { LIMITS } from '../../workflows/contract/limits';
import { clip } from '../../workflows/support/text';
import type { Privileges } from '../sandbox/confinement';
import type { TreeNetwork } from '../sandbox/network';
import { withNote } from '../sandbox/output';
import { beforeAnyEffect } from '../support/failures';
import type { ActivityContext } from '../support/activity-context';
import type { ToolContext } from '../tools/tool';
import { remove } from '../support/remove';
import { type JobPlace, type JobServices, rootAgent, runSetupInSandbox, throughPipeline } from './command';
import { setupFingerprint } from './setup-cache/fingerprint';

const FROM_CACHE = { passed: true, output: "[Its files came from the worker's cache.]" };
/** Poetry, Pipenv and Hatch name a virtualenv after a hash of the checkout's path, so they would not find a copy. */
const NAMED_BY_PATH = ['.cache/pypoetry/virtualenvs', '.local/share/virtualenvs', '.local/share/hatch/env'];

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
        return await workspace.asWriter(undefined, activity, () => setUpOrThrow(place, command));
      let outcome: CommandOutcome = FROM_CACHE;
      const setUpAtBase = async () => void (outcome = await setUpOrThrow(place, command));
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
    await setUpOrThrow({ services, scope, activity, workspace }, setup).finally(
      () => (activity.waitingFor = undefined),
    );
  };
  await workspace.restore(scope.checkpoint, activity, setup ? setUpAgain : undefined);
  return workspace;
}

async function setUpOrThrow(place: JobPlace, command: string): Promise<CommandOutcome> {
  const outcome = await setUp(place, command);
  if (!outcome.passed) throw new SetupFailed(outcome);
  return outcome;
}

/** Sets up the model's checkout, which stands at the base, or else a new checkout of the commit `checked`. */
export function setUp(place: JobPlace, command: string, checked?: string): Promise<CommandOutcome> {
  const privileges = privilegesOf(place, command);
  const run = (final: string, context: ToolContext) => runCached(place, final, context, privileges, checked);
  return throughPipeline(place, { name: 'setup', command, run });
}

/** Only the agent's own command gets its privileges, and only in a checkout: a folder may hold what a model wrote earlier. */
export function privilegesOf(place: JobPlace, command: string): Privileges | undefined {
  const { setup, setupPrivileges } = rootAgent(place);
  return command === setup && place.scope.workspace.kind === 'checkout' ? setupPrivileges : undefined;
}

async function runCached(
  place: JobPlace,
  command: string,
  context: ToolContext,
  privileges?: Privileges,
  checked?: string,
): Promise<CommandOutcome> {
  const { services, scope, workspace, activity } = place;
  const source = scope.workspace;
  // A folder may hold what a model wrote earlier, so its setup has the model's network.
  if (source.kind !== 'checkout') return runSetupInSandbox(command, context);

  const { signal, confinement } = context;
  const { ownFolders, network, sandboxed } = confinement;
  const commit = checked ?? source.base;
  // Any other commit has the model's files, so its setup may do only what the model may.
  const isTrusted = commit === source.base;
  // When a checkout is made again on its pod, these hold the model's files, which must neither run nor reach the cache.
  const clear = () => Promise.all(Object.values(ownFolders).map(remove));
  const run = async () => {
    await clear();
    if (!isTrusted) return runSetupInSandbox(command, context);
    const inNetwork = (wide?: TreeNetwork) => runSetupInSandbox(command, context, { privileges, network: wide });
    const outcome = await (network ? network.forSetup(inNetwork) : inNetwork());
    if (privileges) await workspace.undoSecrets(signal);
    return outcome;
  };
  if (source.repo === undefined) return run();

  const places = { workTree: workspace.root, ...ownFolders };
  await clear();
  const fingerprint = await setupFingerprint({
    command,
    workTree: workspace.root,
    repo: source.repo,
    subdir: source.subdir,
    commit,
    blobs: await workspace.blobsOf(commit, signal),
    sandboxed,
    // A setup may pass without a download that was refused, so it runs again when other hosts are allowed.
    extra: [privileges && rootAgent(place).id, network?.listed, confinement.homeFiles],
  });
  // A check only reads the cache.
  if (checked) return (await services.setupCache.restore(fingerprint, places, signal, true)) ? FROM_CACHE : run();

  let outcome: CommandOutcome = FROM_CACHE;
  let edited = false;
  const steps = {
    async run() {
      outcome = await run();
      if (!outcome.passed || NAMED_BY_PATH.some((path) => existsSync(join(ownFolders.home, path)))) return undefined;
      const changes = await workspace.changes(signal);
      // What a setup does to .git is no more in the copy than its edits are.
      edited = changes.edited || /\bgit\s/.test(command);
      // Without the sandbox, a setup that leaves nothing in the checkout has probably installed where no copy is taken.
      return sandboxed || changes.added.length > 0 ? changes.added : undefined;
    },
    facts: () => ({ hosts: network?.setupHosts.slice(), notice: outcome.notice, edited }),
    onWait: (reason?: string) => (activity.waitingFor = reason),
  };
  const cached = await services.setupCache.restoreOrRun(fingerprint, places, steps, signal);
  if (!cached) return outcome;
  network?.allow(cached.hosts ?? []);
  return { passed: true, output: withNote(FROM_CACHE.output, cached.notice), notice: cached.notice };
}
