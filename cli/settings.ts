import { basename, resolve } from 'node:path';
import { Client, Connection } from '@temporalio/client';
import { AgentClient } from '../client/agent-client';
import type { LoopAgentAdapterOptions } from '../workers/adapter';
import type { CyberineConfig } from '../workers/config/config';
import { loadConfig, type LoadedConfig } from '../workers/config/load';
import { endpointAgent, presetAgents, PRESETS } from '../workers/config/presets';
import { directOnLoopback } from '../workers/connection';
import { configuredTarget, findServer, type FoundServer, redirection, unreachable } from '../workers/temporal';
import { uiPath } from '../workflows/contract/names';
import { errorMessage } from '../workflows/support/text';
import type { Flags } from './flags';
import { asUsage, printError, UsageError, warn } from './terminal';

export interface Settings extends LoadedConfig {
  /** The first is the default. */
  agents: LoopAgentAdapterOptions[];
  /** The config's settings, as the flags change them. */
  confinement: Pick<CyberineConfig, 'sandbox' | 'sandboxNetwork'>;
}

export interface CommandContext extends Settings {
  flags: Flags;
  server: FoundServer;
  client: Client;
  runs: AgentClient;
}

/** The flags that decide a command's settings, with the folder in which it was given. */
export type Launch = Pick<Flags, 'config' | 'baseUrl' | 'model' | 'sandbox' | 'allowHost'> & { cwd?: string };

export async function loadSettings(launch: Launch): Promise<Settings> {
  const { config: file, baseUrl, model, cwd = process.cwd() } = launch;
  const loaded = await asUsage(() => loadConfig(cwd, file, warn));
  if (baseUrl && !model) throw new UsageError('--base-url needs --model.');
  if (model && !baseUrl && loaded.config) throw new UsageError('With a config file, set the model there.');
  const endpoint = baseUrl && model ? [endpointAgent(baseUrl, model)] : [];
  const others = loaded.config?.agents ?? presetAgents(baseUrl ? undefined : model);
  const agents = [...endpoint, ...others.filter(({ id }) => id !== endpoint[0]?.id)];
  return { ...loaded, agents, confinement: confinementOf(launch, loaded.config) };
}

/** The settings with which an own worker was launched, and the flags of this command on top. */
export function resumedSettings(flags: Flags, launch?: Launch): Promise<Settings> {
  const given = { config: flags.config && resolve(flags.config), baseUrl: flags.baseUrl, model: flags.model };
  const overrides = Object.fromEntries(Object.entries(given).filter(([, value]) => value));
  const sandbox = flags.sandbox && launch?.sandbox;
  const allowHost = [...(launch?.allowHost ?? []), ...(flags.allowHost ?? [])];
  return loadSettings({ ...launch, ...overrides, sandbox, allowHost });
}

function confinementOf({ sandbox, allowHost = [] }: Launch, config?: CyberineConfig): Settings['confinement'] {
  const network = config?.sandboxNetwork ?? [];
  if (network === false && allowHost.length > 0)
    throw new UsageError('--allow-host does not go with the sandboxNetwork: false of the config.');
  return {
    sandbox: sandbox === false ? 'off' : config?.sandbox,
    sandboxNetwork: typeof network === 'boolean' ? network : [...network, ...allowHost],
  };
}

/** With a server of the user's, a command only starts and follows runs, and each worker has its own settings. */
export function warnOfWorkerFlags({ sandbox, allowHost }: Flags): void {
  if (sandbox === false || allowHost)
    warn('--no-sandbox and --allow-host do not reach the workers of a server. Give them to "cyberine worker".');
}

export function noAgent(): UsageError {
  const keys = PRESETS.map(({ apiKeyEnv }) => apiKeyEnv).join(', ');
  return new UsageError(
    `There is no agent. Set one of ${keys}; or pass --base-url and --model; or run "cyberine init".`,
  );
}

/** Says so if a `.env` sends the command to another server. That file may be meant for the project, or be a stranger's. */
export function redirectionNotice({ hidden }: Settings): string | undefined {
  const where = redirection(hidden.hiddenVariables);
  const files = hidden.hiddenFiles.filter((file) => basename(file) === '.env');
  return where && `Because of ${files.join(' or ')}, this command goes ${where}.`;
}

/** Connects to the configured server, or else to the embedded one, which it starts if need be. */
export async function connect(flags: Flags, settings?: Settings): Promise<CommandContext> {
  settings ??= await loadSettings(flags);
  const notice = redirectionNotice(settings);
  if (notice) printError(notice);
  const server = await asUsage(() => findServer(configuredTarget()));
  const { namespace, ...target } = server.target;
  const channelArgs = { 'grpc.max_receive_message_length': 128 * 2 ** 20 };
  const options = directOnLoopback({ ...target, connectTimeout: '5 seconds', channelArgs });
  const connection = await Connection.connect(options).catch((error: unknown) => {
    throw new UsageError(errorMessage(unreachable(target, error)), { cause: error });
  });
  const { dataConverter, interceptors } = settings.config ?? {};
  const client = new Client({ connection, namespace, dataConverter, interceptors: interceptors?.client });
  return { ...settings, flags, server, client, runs: new AgentClient(client, { taskQueue: flags.taskQueue }) };
}

export function uiLink({ server, client }: CommandContext, id: string): string | undefined {
  return server.uiUrl && server.uiUrl + uiPath(client.options.namespace, id);
}
