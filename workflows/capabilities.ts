import { patched, workflowInfo } from '@temporalio/workflow';
import { type Capability, OFFERED, UNPATCHED } from './contract/capabilities';

/** The SDK's default build id begins so. Only workers of 3c65ac1 left it at that. */
const FIRST_RELEASE_BUILD = '@temporalio/worker@';

/**
 * Whether the release that runs the current workflow task, or that ran it if this is a replay, has the capability.
 * The answer can differ in the next task, so ask just before the command, and keep the run's state either way.
 */
export function knows(capability: Capability): boolean {
  if (!UNPATCHED.some((name) => name === capability)) return patched(capability);
  return !buildId()?.startsWith(FIRST_RELEASE_BUILD);
}

// eslint-disable-next-line @typescript-eslint/no-deprecated -- Its successor is set only with deployment versions.
const buildId = () => workflowInfo().currentBuildId;

/** Whether history has the capability's patch by now. Unlike `knows` it records none, which would cost two actions. */
export const hasPatch = (capability: Capability) => workflowInfo().unsafe.isReplaying && patched(capability);

/** Like `knows`, for a patch that every release after 3c65ac1 has. The build id tells that, where history has one. */
export function knowsWithoutPatch(capability: Capability): boolean {
  const isTold = !workflowInfo().unsafe.isReplaying || Boolean(buildId());
  return hasPatch(capability) || (isTold && knows('admission'));
}

/** What the workflow tells a pod that it knows. */
export const knownOffers = () => OFFERED.filter(knows);
