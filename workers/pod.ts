import { lstatSync, realpathSync } from 'node:fs';
import { realpath } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import type { Client } from '@temporalio/client';
import { Runtime } from '@temporalio/worker';
import { createActivities } from '../activities';
import { TerminatedBatches } from '../activities/batches/terminated';
import { SetupCache } from '../activities/job/setup-cache';
import { type Agent, problemOf } from '../activities/pod/agent';
import { Calls } from '../activities/pod/calls';
import { Conversations } from '../activities/pod/conversations';
import type { Monitor } from '../activities/pod/monitor';
import { OpenRuns } from '../activities/pod/open-runs';
import { ServerWatch } from '../activities/pod/server-watch';
import { createSandbox } from '../activities/sandbox';
import { withoutSecrets, WORKER_SETTING } from '../activities/sandbox/environment';
import { disarmLeftovers } from '../activities/sandbox/guard/disarm';
import { attempt, isWithin, realPath } from '../activities/support/paths';
import { addHeaders, addSecret, addSetting, watchSecret } from '../activities/support/secrets';
import { hasRunBash } from '../activities/tools/builtin/run-bash';
import { CheckpointStore } from '../activities/workspaces/checkout';
import { localPath, publicRemote } from '../activities/workspaces/git/addresses';
import { storedToken } from '../activities/forges/forge';
import { signingKeyFiles } from '../activities/workspaces/git/signing';
import { errorMessage } from '../workflows/support/text';
import { LoopAgentAdapter, type ModelOptions, optionsOf } from './adapter';
import { apiKeyOf, resolveAgents } from './agents';
import { type CyberineConfig, podTimeoutMs } from './config/config';
import { configuredRemote, cyberineHome, defaultRemote, nestingCap } from './config/environment';
import { type PodIdentity, podsDir } from './pod-identity';
import { workerFiles } from './worker-files';

const SWEEP_MS = 2000;

interface PodOptions extends CyberineConfig {
  home: string;
  sharedQueue: string;
  hiddenFiles: readonly string[];
  hiddenVariables: readonly string[];
  warn: (message: string) => void;
}

/** Checks and prepares all that needs no server, so that a wrong setting is reported before any is started. */
export async function preparePod(options: PodOptions) {
  const { home, warn } = options;
  const cap = nestingCap();
  // The guard's records are read before any `.env` file, so they cannot be in a home that such a file names.
  const guardHome = options.hiddenVariables.includes('CYBERINE_HOME') ? cyberineHome({}) : home;
  await disarmLeftovers(guardHome, warn);
  const adapters = options.agents.map((agent) => new LoopAgentAdapter(optionsOf(agent)));
  const configs = adapters.map((adapter) => adapter.options);
  const models = configs.flatMap((agent) => [agent, ...(agent.fallbacks ?? [])]);
  const { publishing = {} } = options;
  const { forges = [] } = publishing;
  const tokenFiles = forges.flatMap(({ tokenFile }) => tokenFile ?? []);
  for (const tokenFile of tokenFiles) watchSecret(tokenFile, () => storedToken({ tokenFile }), tokenFile);
  const secretVariables = [
    ...['GITHUB_TOKEN', 'GITLAB_TOKEN', ...forges.flatMap(({ tokenEnv }) => tokenEnv ?? [])],
    ...configs.flatMap(({ setupAccess }) => setupAccess?.secrets ?? []),
  ];
  const variables = registerSecrets(secretVariables, models, options);

  const agents = await resolveAgents(adapters, warn);
  const workspaceRoots = await Promise.all((options.workspaceRoots ?? [process.cwd()]).map(realRoot));
  const given = configuredRemote() ?? defaultRemote(home);
  const localRemote = localPath(given);
  const remote = localRemote ?? given;
  const pools = [...new Set([...agents.values()].flatMap(({ mcp }) => mcp ?? []))];
  const servers = pools.flatMap(({ config }) => Object.values(config.servers));
  const settingsFiles = [
    ...options.hiddenFiles,
    ...configs.flatMap(({ mcp }) => mcp ?? []),
    ...models.flatMap(({ apiKeyFile }) => (apiKeyFile ? keyFilePlace(apiKeyFile) : [])),
    ...tokenFiles.map(keyFilePlace),
  ];
  const signingKeys = (await signingKeyFiles()).map(keyFilePlace);
  const sandbox = await createSandbox({
    mode: options.sandbox ?? 'required',
    network: options.sandboxNetwork ?? [],
    hidden: [home, guardHome, ...settingsFiles, ...signingKeys, ...(localRemote ? [localRemote] : [])],
    guard: { home: guardHome, workerFiles: (root) => workerFiles(root, settingsFiles, servers) },
    workspaceRoots,
    ...variables,
    warn,
  });

  const { refusal } = sandbox;
  const unfit = refusal ? [...agents.values()].filter(runsCommands) : [];
  for (const agent of unfit) agent.unfit = refusal;
  if (unfit.length > 0 && unfit.length === agents.size) throw new Error(refusal);
  if (unfit.length > 0) warn(`This worker does not serve ${unfit.map(({ id }) => id).join(', ')}. ${refusal}`);

  return function openPod(
    client: Client,
    monitor: Monitor,
    identity: PodIdentity,
    address: string,
    embeddedUi?: string,
  ) {
    const { queue, dir } = identity;
    sandbox.keepFrom(address);
    const calls = new Calls(client, embeddedUi !== undefined);
    const server = new ServerWatch(client);
    const conversations = new Conversations(client);
    const { logger, metricMeter } = Runtime.instance();
    const gauge = metricMeter.createGauge('cyberine_open_runs', 'int').withTags({ taskQueue: queue });
    gauge.set(0);
    const roots = { workspaceRoots, podsDir: realPath(podsDir(home)) };
    const checkpoints = new CheckpointStore({ cacheDir: join(home, 'clones'), remote, author: publishing.author });
    const setupCache = new SetupCache({ dir: join(home, 'setups'), maxBytes: options.setupCacheBytes ?? 10e9, warn });
    const maxRuns = options.maxRuns ?? 500;
    const runs: OpenRuns = new OpenRuns({
      client,
      dir,
      maxRuns,
      sandbox,
      ...roots,
      checkpoints,
      onChange(message, workflowId) {
        logger.info(message, { workflowId });
        gauge.set(runs.size);
      },
      onClosed: (run) => monitor.foundClosed(run),
      isBusy: (runKey) => calls.isBusy(runKey),
      async onRelease(runKey) {
        calls.forget(runKey);
        conversations.forget(runKey);
        await Promise.all(pools.map((pool) => pool.release(runKey)));
      },
    });
    const terms = {
      cap,
      podTimeoutMs: podTimeoutMs(options),
      maxWaitMs: options.maxWaitSeconds && Math.round(options.maxWaitSeconds * 1000),
      historyGrowth: {
        events: options.continueAsNew?.events ?? 4000,
        bytes: options.continueAsNew?.bytes ?? 8_000_000,
      },
    };
    const { sharedQueue } = options;
    const settings = { queue, sharedQueue, maxRuns, terms, remote: publicRemote(remote) };
    const services = {
      client,
      agents,
      runs,
      roots,
      checkpoints,
      setupCache,
      publishing,
      uiUrl: embeddedUi ?? process.env.CYBERINE_UI_URL,
      server,
      conversations,
      monitor,
      ...settings,
    };

    for (const pool of pools) pool.start();
    const batches = new TerminatedBatches(client, sharedQueue);
    let sweeping: Promise<void> | undefined;
    const sweeper = setInterval(() => {
      if (server.isAway) return;
      sweeping ??= runs
        .sweep()
        .finally(() => batches.sweep(runs.rootIds))
        .catch((error: unknown) => warn(`The sweep for ended runs failed and will be repeated: ${errorMessage(error)}`))
        .finally(() => (sweeping = undefined));
    }, SWEEP_MS);

    return {
      activities: createActivities(services, calls),
      room: () => maxRuns - runs.size,
      queue,
      sharedQueue,
      warn,
      agentIds: () => [...agents.values()].filter((agent) => !problemOf(agent)).map(({ id }) => id),
      reachesServer: () => !server.isAway,
      async close() {
        clearInterval(sweeper);
        await Promise.all([server.close(), sweeping]);
        await runs.releaseAll();
        await Promise.all(pools.map((pool) => pool.close()));
      },
    };
  };
}

/** Tells the registry of secrets all that this worker knows. Gives the variables that commands get, and that they lack. */
function registerSecrets(
  variables: string[],
  models: ModelOptions[],
  { hiddenVariables, sandboxEnv = [] }: PodOptions,
) {
  const credentials = [...variables, ...models.flatMap(({ apiKeyEnv }) => apiKeyEnv ?? [])];
  const isOwn = (name: string) => credentials.includes(name) || WORKER_SETTING.test(name);
  const refused = sandboxEnv.find(isOwn);
  if (refused) throw new Error(`sandboxEnv names ${refused}, which is a credential or setting of the worker's own.`);
  const hidden = [...hiddenVariables, ...credentials];
  const env = Object.fromEntries(Object.entries(process.env).filter(([name]) => !hidden.includes(name)));
  for (const name of variables) addSecret(process.env[name]);
  for (const { apiKey, apiKeyEnv, apiKeyFile, headers, baseURL = '' } of models) {
    addHeaders(headers, baseURL);
    for (const source of [{ apiKey }, { apiKeyEnv }, { apiKeyFile }]) addSecret(apiKeyOf(source), baseURL);
    if (apiKeyFile) watchSecret(apiKeyFile, () => apiKeyOf({ apiKeyFile }), baseURL);
  }
  const harmless = withoutSecrets(env);
  const withheld = Object.keys(process.env).filter((name) => !(name in harmless) || /_proxy$/i.test(name));
  for (const name of withheld) addSetting(name, process.env[name] ?? '');
  return {
    env,
    passed: Object.fromEntries(Object.entries(process.env).filter(([name]) => sandboxEnv.includes(name))),
    withheld: withheld.filter((name) => !(name in harmless) && !isOwn(name) && !sandboxEnv.includes(name)),
  };
}

/** The path to hide for a key's file. Kubernetes replaces a secret by linking it to a new file in the same folder. */
function keyFilePlace(file: string): string {
  const folder = dirname(file);
  const isMounted = attempt(
    () => lstatSync(file).isSymbolicLink() && isWithin(realpathSync(file), realpathSync(`${folder}/..data`)),
  );
  return isMounted ? folder : file;
}

const runsCommands = ({ tools, setup, check }: Agent) => Boolean(setup || check) || hasRunBash(tools);

function realRoot(root: string): Promise<string> {
  return realpath(root).catch((error: unknown) => {
    throw new Error(`workspaceRoots names ${root}, which cannot be used: ${errorMessage(error)}`);
  });
}
