import { setTimeout as sleep } from 'node:timers/promises';
import { placeOf } from '../../../workflows/contract/ticket';
import { until } from '../../support/wait';
import { leftovers } from '../evidence';
import { faultsOf } from '../faults';
import { APIS } from '../provider';
import { chance } from '../random';
import { agentId, setStage, withCleanups } from '../stage';
import { auditTicket } from './audit';
import { figuresOf, readEvidence } from './evidence';
import { startForge } from './forge';
import { ticketModel } from './model';
import { planOf, playStory } from './story';

/** How often the people and CI look at the forge. */
const LOOK_MS = 2500;
/** How long a trap waits for its step. */
const TRAP_MS = 180_000;

/**
 * Takes labelled issues to their merge on two pods, through `faults` in turn and again, and audits them. The seed fixes
 * each issue's story, and the length of the faults and of the calm between them. `problems` is empty if all is well.
 */
export const ticketChaos = (options) => withCleanups((defer) => drive(options, defer));

async function drive(options, defer) {
  const { seed, tickets, pollSeconds, say } = options;
  const began = Date.now();
  const ids = Array.from({ length: tickets }, (_, index) => `t${index + 1}`);
  const forge = await startForge(ids, defer);
  const model = ticketModel(options);
  const stage = await setStage({ ...options, pods: 2, model, sources: forge }, defer);
  const { client, cluster, provider, remote, server } = stage;
  const agent = agentId(1, APIS[Math.floor(chance(seed, 'api') * APIS.length)]);
  await client.tend(agent, forge.web, { maxCostUsd: 1, pollSeconds });

  async function within(probe) {
    for (; Date.now() < began + options.deadlineMs; await sleep(LOOK_MS)) {
      const value = await probe();
      if (value) return value;
    }
    throw new Error('The deadline has passed.');
  }
  const problems = [];
  const stories = ids.map((id) => ({ id, plan: planOf(seed, id), pushed: [], replaced: [], lines: [], states: [] }));
  const struck = { turns: 0, counts: {} };
  let open = tickets;

  async function play(story) {
    try {
      await playStory(story, { seed, forge, model, within, mayMerge: () => struck.turns >= options.faults.length });
      story.waitsFor = 'the ticket to end';
      const handle = server.client.workflow.getHandle(placeOf(story.url).id);
      // The server may be away.
      await within(async () => (await handle.describe().catch(() => undefined))?.closeTime);
      say?.(`${story.id} is merged, and ${open - 1} are open`);
    } catch (error) {
      problems.push(`${story.id} waited for ${story.waitsFor}: ${error}`);
    }
    open--;
  }
  async function runCi() {
    for (; open > 0; await sleep(LOOK_MS)) await forge.runCi();
  }
  await Promise.all([...stories.map(play), runCi(), inflictFaults(stage, options, struck, () => open > 0)]);
  const seconds = Math.round((Date.now() - began) / 1000);

  const findLeftovers = () => leftovers(cluster.homes, [remote.url]);
  await until(() => findLeftovers().length === 0, 60_000).catch(() => undefined);
  problems.push(...findLeftovers().map((leftover) => `This was left behind: ${leftover}`));
  const evidence = await readEvidence(stories, { ...stage, forge, model });
  problems.push(...evidence.flatMap(auditTicket));
  problems.push(...provider.rejected().map((why) => `A request was malformed: ${why}`));
  await Promise.all(cluster.slots.map(cluster.drain));
  const figures = { seed, tickets, seconds, ...figuresOf(evidence), ...struck.counts, ...cluster.lost() };
  return { figures, evidence, problems: [...problems, ...cluster.problems] };
}

async function inflictFaults(stage, { seed, faults, downSeconds: [shortest, longest], say }, struck, isOpen) {
  const waitFor = (probe, ms) => until(() => probe() || !isOpen(), ms).catch(() => undefined);
  const inflict = faultsOf({ ...stage, keys: stage.provider.keys, whileRunning: (probe) => waitFor(probe, TRAP_MS) });
  const lengthOf = (name) => 1000 * (shortest + (longest - shortest) * chance(seed, `${name} ${struck.turns}`));
  for (; faults.length > 0 && isOpen(); struck.turns++) {
    const fault = faults[struck.turns % faults.length];
    say?.(`${fault} for ${(lengthOf('length') / 1000).toFixed(1)} s`);
    for (const [name, hasStruck = true] of await Promise.all(
      fault.split('+').map(async (name) => [name, await inflict[name](lengthOf('length'), () => undefined)]),
    ))
      struck.counts[name] = (struck.counts[name] ?? 0) + Number(hasStruck);
    await waitFor(() => false, lengthOf('calm'));
  }
}
