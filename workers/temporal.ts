import { loadClientConnectConfig } from '@temporalio/envconfig';
import type { NativeConnectionOptions } from '@temporalio/worker';
import { errorMessage } from '../workflows/support/text';
import { cyberineHome } from './config/environment';
import { leaseEmbeddedServer } from './embedded/lease';

/** Where a Temporal server is, and how to be let in. */
export interface TemporalTarget extends Pick<NativeConnectionOptions, 'tls' | 'metadata'> {
  address: string;
  namespace?: string;
  apiKey?: string;
}

export interface FoundServer {
  target: TemporalTarget;
  embedded: boolean;
  uiUrl?: string;
  /** Lets the embedded server stop, once nothing else holds it. */
  release(): void;
}

/** The server that Temporal's own variables and config file name, if they name one. */
export function configuredTarget(env = process.env): TemporalTarget | undefined {
  const { connectionOptions, namespace } = loadSettings(env);
  const { address, apiKey, tls, metadata } = connectionOptions as Partial<TemporalTarget>;
  return address ? { address, namespace: namespace || undefined, apiKey, tls, metadata } : undefined;
}

function loadSettings(env: NodeJS.ProcessEnv) {
  try {
    return loadClientConnectConfig({ overrideEnvVars: env as Record<string, string> });
  } catch (error) {
    const where = "the TEMPORAL_* variables or Temporal's config file, which needs at least one [profile.NAME]";
    throw new Error(`Something is wrong with ${where}: ${errorMessage(error)}`, { cause: error });
  }
}

/** Says where commands go, if they would go elsewhere without these variables, which a `.env` file has set. */
export function redirection(variables: readonly string[]): string | undefined {
  const now = describeServer(process.env);
  const own = Object.fromEntries(Object.entries(process.env).filter(([name]) => !variables.includes(name)));
  const otherwise = describeServer(own);
  return now && now !== otherwise ? `to ${now}${otherwise ? `, not to ${otherwise}` : ''}` : undefined;
}

/** Undefined when the settings are wrong, which connecting reports. */
function describeServer(env: NodeJS.ProcessEnv): string | undefined {
  try {
    const { address, namespace = 'default' } = configuredTarget(env) ?? {};
    return address
      ? `the Temporal server at ${address} (namespace ${namespace})`
      : `the embedded server in ${cyberineHome(env)}`;
  } catch {
    return undefined;
  }
}

export async function findServer(target: TemporalTarget | undefined, home = cyberineHome()): Promise<FoundServer> {
  if (target) return { target, embedded: false, uiUrl: process.env.CYBERINE_UI_URL, release: () => undefined };
  const { address, uiUrl, release } = await leaseEmbeddedServer(home);
  return { target: { address }, embedded: true, uiUrl, release };
}

export function unreachable({ address }: TemporalTarget, cause: unknown): Error {
  const reason = cause instanceof Error ? ` (${cause.message})` : '';
  const advice = 'Start it or correct TEMPORAL_ADDRESS. With no address set, an embedded server is used.';
  return new Error(`No Temporal server answers at ${address}${reason}. ${advice}`, { cause });
}
