import { generateKeyPairSync, randomUUID } from 'node:crypto';
import { once } from 'node:events';
import { execFile } from 'node:child_process';
import { delimiter, dirname, join } from 'node:path';
import { promisify } from 'node:util';
import { spawnTethered } from '../../activities/support/programs';
import { freePort } from '../../dist/workers/embedded/dev-server';
import { program } from './conda';
import { folder } from './files';
import { ROOT } from './markdown';
import { until } from './wait';

/** As in a hardened cluster, a namespace with no labels of its own refuses or warns of a pod that asks for much. */
const POD_SECURITY = {
  apiVersion: 'apiserver.config.k8s.io/v1',
  kind: 'AdmissionConfiguration',
  plugins: [
    {
      name: 'PodSecurity',
      configuration: {
        apiVersion: 'pod-security.admission.config.k8s.io/v1',
        kind: 'PodSecurityConfiguration',
        defaults: { enforce: 'baseline', warn: 'restricted' },
      },
    },
  ],
};

/**
 * Starts a real Kubernetes API server and its etcd on loopback. There is no controller and no node, so nothing runs.
 * `sh(script, input)` runs in the project's root, with a `kubectl` that knows only this server. It gives
 * `{ stdout, stderr }`, and rejects if a command fails. An object in `input` is the script's stdin, as JSON.
 */
export async function startKubernetes() {
  const [etcd, apiServer, kubectl] = [
    await program('etcd'),
    await program('kube-apiserver', 'kubernetes-server'),
    await program('kubectl', 'kubernetes-client'),
  ];
  const [store, peer] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`];
  const port = await freePort();
  const token = randomUUID();
  const { privateKey } = generateKeyPairSync('rsa', { modulusLength: 2048 });
  const dir = folder({
    'accounts.key': privateKey.export({ type: 'pkcs1', format: 'pem' }),
    'tokens.csv': `${token},admin,admin,system:masters\n`,
    'admission.json': JSON.stringify(POD_SECURITY),
    kubeconfig: JSON.stringify({
      clusters: [
        { name: 'test', cluster: { server: `https://127.0.0.1:${port}`, 'certificate-authority': 'apiserver.crt' } },
      ],
      users: [{ name: 'test', user: { token } }],
      contexts: [{ name: 'test', context: { cluster: 'test', user: 'test' } }],
      'current-context': 'test',
    }),
  });
  const env = { PATH: dirname(kubectl) + delimiter + process.env.PATH, HOME: dir, KUBECONFIG: join(dir, 'kubeconfig') };

  let log = '';
  function start(binary, flags) {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const { child, kill } = spawnTethered(binary, args, { cwd: dir, env });
    child.stderr.on('data', (chunk) => (log += chunk));
    return { child, kill, exited: once(child, 'exit') };
  }
  const servers = [
    start(etcd, {
      'listen-client-urls': store,
      'advertise-client-urls': store,
      'listen-peer-urls': peer,
      'unsafe-no-fsync': true,
    }),
    start(apiServer, {
      'etcd-servers': store,
      'bind-address': '127.0.0.1',
      'advertise-address': '127.0.0.1',
      'endpoint-reconciler-type': 'none',
      'secure-port': port,
      'cert-dir': dir,
      'token-auth-file': 'tokens.csv',
      'authorization-mode': 'RBAC',
      'admission-control-config-file': 'admission.json',
      'service-account-issuer': 'https://kubernetes.default.svc',
      'service-account-key-file': 'accounts.key',
      'service-account-signing-key-file': 'accounts.key',
      'service-cluster-ip-range': '10.0.0.0/24',
    }),
  ];

  function sh(script, input) {
    const running = promisify(execFile)('sh', ['-ec', script], { cwd: ROOT, env });
    running.child.stdin.on('error', () => undefined).end(input && JSON.stringify(input));
    return running;
  }
  async function stop() {
    for (const { kill } of servers) kill();
    await Promise.all(servers.map(({ exited }) => exited));
  }

  await until(() => {
    if (servers.some(({ child }) => child.exitCode !== null)) throw new Error(`Kubernetes did not start: ${log}`);
    return sh('kubectl get --raw /readyz && kubectl get namespace default').catch(() => false);
  }, 180_000);
  return { sh, stop };
}
