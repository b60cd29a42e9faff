import { randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { BlockList } from 'node:net';
import { join } from 'node:path';
import { temporal as proto } from '@temporalio/proto';
import { parse } from 'yaml';
import { DEFAULT_TASK_QUEUE } from '../../workflows/contract/names';
import { fleet, held } from '../fleet/fleet';
import { startKubernetes } from '../support/kubernetes';
import { codeBlocks, ROOT } from '../support/markdown';
import { temporal } from '../support/rig';
import { until } from '../support/wait';

const { KEDA_CRD } = process.env;
const { TASK_QUEUE_TYPE_ACTIVITY } = proto.api.enums.v1.TaskQueueType;

/**
 * Without a definition of ScaledObject, the manual's `kubectl apply` would fail. This one has no schema, so it checks
 * nothing. `KEDA_CRD` names a file with KEDA's own definition, to use in its place.
 */
const ANY_SCALED_OBJECT = {
  apiVersion: 'apiextensions.k8s.io/v1',
  kind: 'CustomResourceDefinition',
  metadata: { name: 'scaledobjects.keda.sh' },
  spec: {
    group: 'keda.sh',
    scope: 'Namespaced',
    names: { kind: 'ScaledObject', plural: 'scaledobjects' },
    versions: [
      {
        name: 'v1alpha1',
        served: true,
        storage: true,
        schema: { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } },
      },
    ],
  },
};

describe('on a real API server, after the commands in deploy/README.md', () => {
  let cluster, applied;
  const get = async (kind) =>
    JSON.parse((await cluster.sh(`kubectl get -n cyberine ${kind} cyberine-worker -o json`)).stdout);
  const create = (object, namespace = 'cyberine') =>
    cluster.sh(`kubectl create -n ${namespace} --validate=strict --warnings-as-errors -f -`, object);
  /** Does what the cluster's controllers would. */
  async function createPod(namespace) {
    const { metadata, spec } = (await get('deployment')).spec.template;
    await create({ apiVersion: 'v1', kind: 'ServiceAccount', metadata: { name: 'default' } }, namespace);
    return create(
      { apiVersion: 'v1', kind: 'Pod', metadata: { ...metadata, name: 'cyberine-worker' }, spec },
      namespace,
    );
  }

  beforeAll(async () => {
    cluster = await startKubernetes();
    await cluster.sh('kubectl create -f -', KEDA_CRD ? parse(readFileSync(KEDA_CRD, 'utf8')) : ANY_SCALED_OBJECT);
    await until(() => cluster.sh('kubectl get scaledobjects').catch(() => false));
    applied = await cluster.sh(codeBlocks('deploy/README.md').find(({ code }) => code.includes('kubectl apply')).code);
  });
  afterAll(() => cluster?.stop());

  test("the manifests of Kubernetes' own kinds are taken with no warning, by a server that refuses an unknown field", async () => {
    expect(applied).toMatchObject({
      stdout: expect.stringMatching(/^(?=.*deployment)(?=.*networkpolicy)/s),
      stderr: '',
    });
    const deployment = await get('deployment');
    deployment.spec.template.spec.hostUser = false;
    await expect(cluster.sh('kubectl apply -f -', deployment)).rejects.toThrow(/unknown field.*hostUser/);
  });

  test('a pod is admitted with all that bubblewrap needs, and what it refers to exists', async () => {
    await createPod('cyberine');
    const { hostUsers, containers, terminationGracePeriodSeconds } = (await get('pod')).spec;
    const [{ securityContext, envFrom, args, resources }] = containers;
    expect([args.join(' '), resources.limits.memory]).toEqual([expect.stringMatching(/--max-cost=\d/), '8Gi']);
    // A server drops the fields of a feature that it has switched off.
    expect({ hostUsers, ...securityContext }).toMatchObject({ hostUsers: false, procMount: 'Unmasked' });
    const [{ configMapRef }, { secretRef }] = envFrom;
    await cluster.sh(`kubectl get -n cyberine configmap/${configMapRef.name} secret/${secretRef.name}`);
    expect(terminationGracePeriodSeconds).toBeGreaterThan(Number(/--drain-seconds=(\d+)/.exec(args.join(' '))[1]));
  });

  test('the network policy covers the workers, and lets them out to public addresses, DNS and Temporal alone', async () => {
    const { podSelector, policyTypes, ingress, egress } = (await get('networkpolicy')).spec;
    expect((await get('deployment')).spec.template.metadata.labels).toMatchObject(podSelector.matchLabels);
    expect(policyTypes).toEqual(['Ingress', 'Egress']);
    const within = (address, cidr) => {
      const list = new BlockList();
      list.addSubnet(cidr.split('/')[0], Number(cidr.split('/')[1]));
      return list.check(address);
    };
    const covers = ({ ipBlock, namespaceSelector }, place) =>
      ipBlock
        ? within(place, ipBlock.cidr) && !ipBlock.except.some((cidr) => within(place, cidr))
        : namespaceSelector.matchLabels['kubernetes.io/metadata.name'] === place;
    const allowedBy = (rules) => (target) => {
      const [place, port] = target.split(':');
      return rules.some(
        ({ to, from = to, ports }) => from.some((peer) => covers(peer, place)) && ports.some((it) => it.port === +port),
      );
    };
    const open = ['203.0.113.7:443', 'kube-system:53', 'temporal:7233'];
    const closed = ['169.254.169.254:80', '10.0.0.1:443', '172.20.0.1:443', '192.168.0.1:80', 'temporal:8080'];
    expect([...open, ...closed, 'default:443'].filter(allowedBy(egress))).toEqual(open);
    expect(['monitoring:9464', 'monitoring:8080', 'default:9464'].filter(allowedBy(ingress))).toEqual([
      'monitoring:9464',
    ]);
  });

  test('a namespace without the labels refuses that pod', async () => {
    await expect(createPod('default')).rejects.toThrow(/violates PodSecurity "baseline/);
  });

  (KEDA_CRD ? describe : describe.skip)("with KEDA's own definition", () => {
    test('the autoscaler is taken, by a schema that refuses an unknown field', async () => {
      const autoscaler = await get('scaledobject');
      autoscaler.spec.maxReplicas = 1;
      await expect(cluster.sh('kubectl apply -f -', autoscaler)).rejects.toThrow(/unknown field.*maxReplicas/);
    });
  });

  test("the autoscaler has the workers' server and queue, and its settings make a valid HPA", async () => {
    const { scaleTargetRef, minReplicaCount, maxReplicaCount, advanced, triggers } = (await get('scaledobject')).spec;
    const [{ metricType, metadata }] = triggers;
    const [{ args, envFrom }] = (await get('deployment')).spec.template.spec.containers;
    const config = await cluster.sh(`kubectl get -n cyberine configmap ${envFrom[0].configMapRef.name} -o json`);
    const { data } = JSON.parse(config.stdout);
    expect(metadata).toMatchObject({ endpoint: data.TEMPORAL_ADDRESS, namespace: data.TEMPORAL_NAMESPACE });
    expect(args).toContain(`--task-queue=${metadata.taskQueue}`);

    const external = { metric: { name: 'backlog' }, target: { type: metricType, value: metadata.targetQueueSize } };
    const spec = {
      scaleTargetRef: { apiVersion: 'apps/v1', kind: 'Deployment', ...scaleTargetRef },
      minReplicas: minReplicaCount,
      maxReplicas: maxReplicaCount,
      behavior: advanced.horizontalPodAutoscalerConfig.behavior,
      metrics: [{ type: 'External', external }],
    };
    await create({ apiVersion: 'autoscaling/v2', kind: 'HorizontalPodAutoscaler', metadata: { name: 'keda' }, spec });
  });
});

test.each([false, true])(
  'the backlog that KEDA reads counts the runs that no pod has room for (deployment versions: %s)',
  async (versioned) => {
    const [{ metadata }] = parse(readFileSync(join(ROOT, 'deploy/kubernetes/autoscaling.yaml'), 'utf8')).spec.triggers;
    expect(metadata).toMatchObject({ taskQueue: DEFAULT_TASK_QUEUE, queueTypes: 'activity' });
    const answer = held('Done.');
    const deployment = versioned ? { name: randomUUID(), buildId: 'v1' } : undefined;
    const { serve, start, model, taskQueue } = await fleet(answer, { maxRuns: 1, deployment });
    const service = temporal.workflowService;
    /** The request that KEDA's scaler makes since 2.20. */
    async function backlog() {
      const queue = { taskQueue: { name: taskQueue }, taskQueueType: TASK_QUEUE_TYPE_ACTIVITY, reportStats: true };
      return Number(
        (await service.describeTaskQueue({ namespace: 'default', ...queue })).stats.approximateBacklogCount,
      );
    }
    await serve();
    if (versioned) {
      const version = { namespace: 'default', deploymentName: deployment.name, buildId: deployment.buildId };
      await until(() => service.setWorkerDeploymentCurrentVersion(version).catch(() => false));
    }

    const runs = await Promise.all(['a', 'b', 'c', 'd'].map((task) => start(task)));
    await until(async () => model.requests.length === 1 && (await backlog()) === 3);
    await serve({ maxRuns: 3 });
    await until(async () => model.requests.length === 4 && (await backlog()) === 0);
    answer.release();
    for (const run of runs) expect(await run.result()).toMatchObject({ status: 'completed' });
  },
);
