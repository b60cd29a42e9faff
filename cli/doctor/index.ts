import { release } from 'node:os';
import { join } from 'node:path';
import { aborted, isDeepStrictEqual } from 'node:util';
import { loadMcpConfig } from '../../activities/mcp/config';
import { within } from '../../activities/mcp/connection';
import { tryPublishing } from '../../activities/job/preflight';
import { checkPriced, type Model } from '../../activities/pod/agent';
import { attempt } from '../../activities/support/paths';
import { remove } from '../../activities/support/remove';
import { addSetting, scrubLog } from '../../activities/support/secrets';
import type { Tool } from '../../activities/tools/tool';
import { discoverAttachment } from '../../activities/vcr/attachments';
import { CheckpointStore } from '../../activities/workspaces/checkout';
import { gitText } from '../../activities/workspaces/git/run';
import { LoopAgentAdapter, type LoopAgentAdapterOptions, type ModelOptions } from '../../workers/adapter';
import { resolveAgents } from '../../workers/agents';
import { configuredRemote, cyberineHome, defaultRemote } from '../../workers/config/environment';
import { VERSION } from '../../activities/support/package-paths';
import { preparePod } from '../../workers/pod';
import { configuredTarget } from '../../workers/temporal';
import { errorMessage } from '../../workflows/support/text';
import { tryServers } from '../commands/mcp';
import type { Flags } from '../flags';
import { repoOf } from '../run-input';
import { type CommandContext, connect, loadSettings, noAgent, type Settings } from '../settings';
import { EXIT, exitCodeOf, print, printAnswer } from '../terminal';
import { checkAgent } from '../worker';
import { failed, FIRST_CLAUSE, ignore, masker, type Outcome, type Probe } from './findings';
import { tryModel } from './models';
import { tryCheckpoints, tryForge, tryJob, trySandbox, tryTemporal } from './probes';

/** For each kind of check: the remedy for a failure that brings none, and then the checks that must have passed. */
const CHECKS = {
  config: ['Correct the config or the flags.'],
  git: ['Install git 2.39 or later, and put it on PATH.'],
  worker: ['Correct that setting.', 'config', 'git'],
  temporal: ['Check the server and the TEMPORAL_* variables.'],
  sandbox: ['Give the worker bash, a bubblewrap that works, and a CYBERINE_HOME that it can write.'],
  checkpoints: ['Set CYBERINE_CHECKPOINT_REMOTE to a place that git may push to.', 'git'],
  mcp: ['Correct the MCP file, and try the command or the URL by hand.'],
  agent: ['Correct the agent, in the config or by the flags.'],
  model: ["Check the model's key, name, baseURL and api. After a 429 or a 5xx, try again later."],
  repo: ['Check the address, and that git can clone it here.', 'git'],
  push: ['Give git a credential that may push there, and a key if it signs.', 'repo'],
  forge: ["Give the worker a token that may write to the project, and check the forge's kind and apiUrl.", 'config'],
  job: ['Correct it, in .cyberine.yml or on the agent.', 'worker', 'temporal', 'sandbox', 'repo'],
};
/** Two models are one if they agree in all of these. */
const IDENTITY = 'model provider baseURL api apiKey apiKeyEnv apiKeyFile headers reasoningEffort extraBody vendor llm';

/** Tries all that a run needs. No probe can end the command, or hold it up for longer than its limit. */
export async function doctor(flags: Flags): Promise<number> {
  const findings: (Outcome & { check: string })[] = [];
  const [passed, interruption] = [new Set<string>(), new AbortController()];
  for (const name of ['SIGINT', 'SIGTERM']) process.once(name, () => interruption.abort(new Error('Interrupted.')));

  function add(check: string, outcome: Outcome): void {
    findings.push({ check, ...outcome });
    const lines = [`${check}: ${outcome.detail}`, outcome.output, outcome.remedy && `Remedy: ${outcome.remedy}`];
    const text = scrubLog(lines.filter(Boolean).join('\n')).replaceAll('\n', '\n'.padEnd(12));
    if (!flags.json) print(outcome.status.padEnd(9) + text);
  }

  async function check(kind: keyof typeof CHECKS, probe: Probe, subject?: string): Promise<void> {
    const [remedy, ...needs] = CHECKS[kind];
    const [name, seconds] = [subject ? `${kind} ${subject}` : kind, kind === 'job' ? 3600 : 180];
    if (interruption.signal.aborted) return;
    const lacking = needs.filter((other) => !passed.has(other));
    if (lacking.length > 0) return add(name, { status: 'skipped', detail: `It needs: ${lacking.join(', ')}.` });
    const [deadline, cleanups] = [new AbortController(), [] as (() => Promise<unknown>)[]];
    const timer = setTimeout(() => deadline.abort(new Error(`It did not end within ${seconds} s.`)), seconds * 1000);
    const signal = AbortSignal.any([deadline.signal, interruption.signal]);
    const warn = (detail: string, remedy?: string) => add(name, { status: 'warning', detail, remedy });
    const givenUp = aborted(signal, deadline).then(() => failed(errorMessage(signal.reason)));
    const trial = probe({ signal, warn, defer: (cleanup) => cleanups.unshift(cleanup) });
    const found = await Promise.race([givenUp, trial.catch((error: unknown) => failed(errorMessage(error)))]);
    clearTimeout(timer);
    const outcome: Outcome = typeof found === 'string' ? { status: 'ok', detail: found } : found;
    if (outcome.status !== 'failed') passed.add(kind);
    add(name, outcome.status === 'failed' ? { ...outcome, remedy: outcome.remedy ?? remedy } : outcome);
    for (const cleanup of cleanups) await within(30_000, cleanup());
  }

  const { git, settings } = await examine(flags, check);
  for (const [name, value = ''] of Object.entries(process.env)) addSetting(name, value);
  const mask = masker([flags, settings, attempt(configuredTarget), Object.values(process.env)]);
  const shown = findings.map(({ output, ...it }) => ({
    ...it,
    check: it.check.replace(/ .*/s, (subject) => mask(subject)),
    detail: mask(it.detail),
  }));
  const failures = findings.filter(({ status }) => status === 'failed').length;
  const os = `${process.platform} ${/^[\d.]*/.exec(release())?.[0]} ${process.arch}`;
  const versions = { cyberine: VERSION, node: process.versions.node, git, os };
  const ok = failures === 0 && !interruption.signal.aborted;
  printAnswer(flags, { ok, versions, findings: shown }, `\n${failures || 'Nothing'} failed.`);
  return interruption.signal.aborted ? EXIT.interrupted : exitCodeOf(ok);
}

type Check = (kind: keyof typeof CHECKS, probe: Probe, subject?: string) => Promise<void>;

/** Gives git's version, and all settings that it has met. */
async function examine(flags: Flags, check: Check) {
  const hidden = { hiddenFiles: [], hiddenVariables: [] };
  let settings: Settings = { agents: [], hidden, confinement: flags.sandbox ? {} : { sandbox: 'off' } };
  let [git, context] = [] as [string?, CommandContext?];
  await check('config', async () => {
    const loaded = await loadSettings(flags).catch(errorMessage);
    if (typeof loaded === 'string') return failed(loaded, undefined, /^Cannot load .*?:/);
    if ((settings = loaded).agents.length === 0) await check('agent', () => Promise.reject(noAgent()));
    if (flags.agent) checkAgent(loaded, flags.agent);
    return loaded.config ? 'The config file is valid.' : 'There is no config file.';
  });
  // An embedded server that is started only for this command ends with it.
  process.env.CYBERINE_SERVER_IDLE_SECONDS ??= '0';
  const [home, repo, mcp] = [cyberineHome(), flags.repo && repoOf(flags.repo), [] as unknown[]];
  const [dir, remote] = [join(home, `doctor-${process.pid}-${Date.now()}`), configuredRemote() ?? defaultRemote(home)];
  const agents = settings.agents.filter(({ id }) => id === (flags.agent ?? id));

  await check('git', async ({ signal }) => {
    git = /\d+(\.\d+)+/.exec(await gitText(['--version'], { gitDir: '/dev/null', signal }))?.[0] ?? '0';
    return git.localeCompare('2.39', 'en', { numeric: true }) < 0 ? failed(`${git} is too old.`) : `Version ${git}.`;
  });
  const pod = { ...settings.config, agents: settings.agents, ...settings.hidden, home, sharedQueue: flags.taskQueue };
  // This also registers every secret of the config.
  await check('worker', () => preparePod({ ...pod, sandbox: 'off', warn: ignore }).then(() => 'It can be set up.'));
  await check('temporal', async (trial) => tryTemporal((context = await connect(flags, settings)), trial));
  await check('sandbox', (trial) => trySandbox(settings, join(dir, 'sandbox'), trial));
  await check('checkpoints', (trial) => tryCheckpoints(remote, join(dir, 'git'), trial));
  for (const files of new Map(agents.flatMap(({ mcp }) => (mcp?.length ? [[mcp.join(), mcp]] : []))).values()) {
    await check('mcp', async () => {
      mcp.push(await loadMcpConfig([...files]));
      for (const { server, error, tools } of await tryServers(files)) {
        const outcome = error ? failed(error, undefined, FIRST_CLAUSE) : `It offers ${tools.length} tools.`;
        await check('mcp', () => Promise.resolve(outcome), server);
      }
      return 'Its config can be read.';
    });
  }
  await tryAgents(agents, check);
  if (repo) {
    const store = new CheckpointStore({ ...settings.config?.publishing, cacheDir: join(dir, 'clones'), remote: dir });
    const [source, plan] = [store.source(repo), { repo, branch: 'cyberine/doctor' }];
    await check('repo', ({ signal }) => source.branchOf('HEAD', signal).then(() => 'Git can read it.'));
    await check('push', ({ signal }) => tryPublishing(store, plan, signal).then(() => 'A trial push is not refused.'));
    await check('forge', (trial) => tryForge(settings, repo, trial));
    await check('job', (trial) => tryJob(context as CommandContext, repo, dir, trial));
  }
  await remove(dir).catch(ignore);
  return { git, settings: [settings, mcp, { names: [home, remote, ...(repo?.split(/\.git$|[/:@]/) ?? [])] }] };
}

async function tryAgents(agents: LoopAgentAdapterOptions[], check: Check): Promise<void> {
  const asked: unknown[] = [];
  for (const options of agents) {
    const [models, tools]: [Model[], Tool[]] = [[], []];
    const tryAgent: Probe = async ({ warn }) => {
      if (options.llm && Object.keys(discoverAttachment(options.llm).found).length > 0)
        return { status: 'skipped', detail: 'It replays or records a cassette, which an exchange would disturb.' };
      const adapter = new LoopAgentAdapter({ ...options, mcp: undefined, setupAccess: undefined });
      // The exchange has its own words for a price and for a key.
      const resolved = await resolveAgents([adapter], (text) => /^The (price table|fallback)/.test(text) || warn(text));
      for (const agent of resolved.values()) {
        models.push(agent, ...agent.fallbacks);
        tools.push(...agent.tools);
        checkPriced(agent, agent.budget);
      }
      return 'Its settings are in order.';
    };
    await check('agent', tryAgent, options.id);
    for (const [index, model] of models.entries()) {
      const given = options.fallbacks?.[index - 1] ?? options;
      const identity = IDENTITY.split(' ').map((field) => given[field as keyof ModelOptions]);
      if (asked.some((other) => isDeepStrictEqual(other, identity))) continue;
      asked.push(identity);
      await check('model', (trial) => tryModel(model, given, tools, trial), `${model.model} (${options.id})`);
    }
  }
}
