import { createHash } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { bundleWorkflowCode, DefaultLogger, type WorkflowBundleOption } from '@temporalio/worker';
import type { CyberineConfig } from './config/config';
import { DIST, VERSION } from '../activities/support/package-paths';

type Plugins = Pick<CyberineConfig, 'dataConverter' | 'interceptors'>;

export const PREBUILT_BUNDLE = join(DIST, 'workflow-bundle.js');

export function bundleWorkflows({ dataConverter, interceptors }: Plugins = {}) {
  const workflowsPath = join(DIST, 'workflows/index.js');
  return bundleWorkflowCode({
    workflowsPath,
    // Loaded once for all runs, and not for each. So no module under workflows/ may keep state of its own.
    preloadModules: [workflowsPath, join(DIST, 'workflows/short-stacks.js')],
    payloadConverterPath: dataConverter?.payloadConverterPath,
    failureConverterPath: dataConverter?.failureConverterPath,
    workflowInterceptorModules: interceptors?.worker?.workflowModules,
    logger: new DefaultLogger('ERROR'),
  });
}

/** The options that give a worker its workflow code. It is bundled anew only if some of it is the user's. */
export async function workflowOptions(plugins: Plugins) {
  const { dataConverter } = plugins;
  const { workflowModules, ...interceptors } = plugins.interceptors?.worker ?? {};
  const custom = workflowModules?.length || dataConverter?.payloadConverterPath || dataConverter?.failureConverterPath;
  const workflowBundle: WorkflowBundleOption = custom ? await bundleWorkflows(plugins) : { codePath: PREBUILT_BUNDLE };
  return { workflowBundle, dataConverter, interceptors };
}

/** A short name for the release and its workflow code. History holds it four times a round, so the SDK's is too long. */
export function buildIdOf(bundle: WorkflowBundleOption): string {
  const code = 'code' in bundle ? bundle.code : readFileSync(bundle.codePath);
  return `cyberine@${VERSION}+${createHash('sha256').update(code).digest('base64url').slice(0, 8)}`;
}
