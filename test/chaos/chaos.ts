import { until } from '../support/wait';
import { audit } from './audit';
import { evidenceOf, leftovers } from './evidence';
import { figuresOf } from './figures';
import { startSources } from './sources';
import { setStage, withCleanups } from './stage';
import { runWaves } from './waves';
import { startWitness } from './witness';
import { workload } from './workload';

/**
 * Drives runs through faults, and audits them. The seed fixes the order, moment and length of the faults; what each one
 * hits is up to the machine. `problems` is empty if all is well.
 */
export const chaos = (options) => withCleanups((defer) => drive(options, defer));

async function drive(options, defer) {
  const began = Date.now();
  const witness = await startWitness();
  defer(witness.close);
  const { straggler, ...model } = workload({ ...options, witness });
  const sources = await startSources(defer);
  // The witness must hear of a command even while its worker, and so the worker's proxy, is frozen.
  const settings = { sandboxNetwork: true, ...options.settings };
  const stage = { witness, sources, ...(await setStage({ ...options, settings, pods: 3, model, sources }, defer)) };
  const { cluster, provider, remote, server } = stage;
  const { ids, open } = await runWaves(stage, { ...options, deadline: began + options.deadlineMs });
  const seconds = Math.round((Date.now() - began) / 1000);
  options.say?.(`${ids.length - open.size} runs have ended; auditing`);

  // Before the workers stop, since a stopping worker removes everything.
  const findLeftovers = () => leftovers(cluster.homes, [straggler, remote.url]);
  await until(() => findLeftovers().length === 0, 60_000).catch(() => undefined);
  const problems = findLeftovers().map((leftover) => `This was left behind: ${leftover}`);
  if (ids.length < options.runs) problems.push(`Only ${ids.length} runs had started by the deadline.`);

  const publicationsOf = await sources.readPublications();
  const evidence = [];
  for (const id of ids) {
    if (open.has(id) && (await server.client.workflow.getHandle(id).describe()).status.name === 'RUNNING') {
      problems.push(`${id} has not ended. ${(await stage.client.attach(id).report()).waiting ?? ''}`);
      continue;
    }
    try {
      evidence.push(await evidenceOf(id, { ...stage, publicationsOf }));
    } catch (error) {
      problems.push(`The evidence of ${id} cannot be read: ${error}`);
    }
  }
  problems.push(...evidence.flatMap(audit), ...provider.rejected().map((why) => `A request was malformed: ${why}`));
  await Promise.all(cluster.slots.map(cluster.drain));

  const figures = { seed: options.seed, runs: ids.length, seconds, ...figuresOf(evidence), ...cluster.lost() };
  figures.keyRefusals = provider.keys.refusals;
  return { figures, evidence, problems: [...problems, ...cluster.problems] };
}
