import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import type { Socket } from 'node:net';
import { dirname } from 'node:path';
import { describeBlocked, MAX_BLOCKED_HOSTS } from '../../../workflows/contract/usage';
import { errorMessage } from '../../../workflows/support/text';
import { proxyFor } from '../../support/http';
import { attempt } from '../../support/paths';
import { type Entry, findRoute, isLoopbackHost, nameOf, type Route, type Target, unbracketed } from './hosts';
import { MissedServices, type Namespace, type NamespaceTools, openNamespace } from './namespace';
import { createProxy, type Gate, Refusal, tunnel } from './proxy';

/** Where the proxy listens. Each tree has a loopback of its own, so all can use one port. */
const PROXY: Target = { host: '127.0.0.1', port: 24_128 };
/** Each connection takes file descriptors of the worker's, which one tree must not use up. */
const MAX_CONNECTIONS = 512;
export const PROXY_VARIABLE = /(^|_)(https?|all|ftp|grpc|no)_proxy$|^npm_config_(no)?proxy$/i;
const ANY_HOST: Entry = { host: '*' };

/** What holds for the networks of all trees on a worker. */
export interface NetworkRules {
  tools: NamespaceTools;
  /** Left out where commands have no network at all. */
  exits?: {
    /** The user's list, and the registries that the worker's settings name. */
    listed: readonly Entry[];
    temporal?: Target;
    warn(message: string): void;
  };
}

interface TreeRules extends NetworkRules {
  /** Keeps what the setup has reached, for a worker that restarts and finds the checkout set up. */
  hostsFile: string;
  /** The package managers' default registries. Asking takes a while, so it waits for a host that nothing else allows. */
  registries(): Promise<readonly Entry[]>;
}

/** One tree's network: a loopback that its commands share, on which the worker's proxy is the only way out. */
export class TreeNetwork implements Gate {
  /** Each `host:port` that the setup has connected to. The model's commands may too. */
  setupHosts: readonly string[];
  private namespace?: Namespace;
  private opening?: Promise<void>;
  private missed?: MissedServices;
  private readonly clients = new Set<Socket>();
  private readonly refused = { ever: new Set<string>(), untold: new Set<string>(), unrecorded: new Set<string>() };

  constructor(
    private readonly rules: TreeRules,
    private readonly isForSetup = false,
  ) {
    this.setupHosts = attempt(() => readFileSync(rules.hostsFile, 'utf8').split('\n')) ?? [];
  }

  /** The hosts that are open without a setup. Undefined where commands have no network at all. */
  get listed(): readonly Entry[] | undefined {
    return this.rules.exits?.listed;
  }

  /** The command that runs its arguments in the network. It is empty until that is open. */
  get entry(): readonly string[] {
    return this.namespace?.entry ?? [];
  }

  /** `env`, with this network's proxy in place of the worker's. */
  environment(env: NodeJS.ProcessEnv): NodeJS.ProcessEnv {
    const { exits } = this.rules;
    const others = Object.fromEntries(Object.entries(env).filter(([name]) => !PROXY_VARIABLE.test(name)));
    if (!exits) return others;
    // A name that is listed with every port means the worker's loopback, which only the proxy reaches.
    const own = ['localhost', '127.0.0.1', '::1', '0.0.0.0'].filter(
      (name) => !exits.listed.some(({ host, port }) => host === name && port === undefined),
    );
    const url = `http://${nameOf(PROXY)}`;
    const names = 'http_proxy https_proxy HTTP_PROXY HTTPS_PROXY YARN_HTTP_PROXY YARN_HTTPS_PROXY'.split(' ');
    const java = ['http', 'https'].map((it) => `-D${it}.proxyHost=${PROXY.host} -D${it}.proxyPort=${PROXY.port}`);
    const maven = '-Daether.connector.http.useSystemProperties=true';
    return {
      ...others,
      ...Object.fromEntries(names.map((name) => [name, url])),
      no_proxy: own.join(),
      NO_PROXY: own.join(),
      NODE_USE_ENV_PROXY: '1',
      JAVA_TOOL_OPTIONS: [env.JAVA_TOOL_OPTIONS ?? [], java, maven].flat().join(' '),
    };
  }

  open(): Promise<void> {
    return (this.opening ??= this.listen().catch((error: unknown) => {
      this.opening = undefined;
      throw new Error(`The command did not run, because no network could be made for it: ${errorMessage(error)}`);
    }));
  }

  async close(): Promise<void> {
    const { opening } = this;
    // A command that comes after this must not open a new namespace, which nothing would close.
    this.opening = Promise.resolve();
    await opening?.catch(() => undefined);
    this.namespace?.close();
    this.namespace = this.missed = undefined;
    for (const client of this.clients) client.destroy();
  }

  /** Lends a network that reaches any host. It is a separate namespace, so that no process of the model's can use it. */
  async forSetup<Value>(use: (network: TreeNetwork) => Promise<Value>): Promise<Value> {
    const network = new TreeNetwork(this.rules, true);
    try {
      return await use(network);
    } finally {
      await network.close();
      this.allow(network.setupHosts);
      for (const host of network.refused.ever) this.refused.unrecorded.add(host);
    }
  }

  /** Takes over the hosts that a setup has reached, now or when its files were cached. */
  allow(hosts: readonly string[]): void {
    this.setupHosts = hosts;
    mkdirSync(dirname(this.rules.hostsFile), { recursive: true, mode: 0o700 });
    writeFileSync(this.rules.hostsFile, hosts.join('\n'));
  }

  /** What to add to a command's output about the hosts that were refused since the last one. */
  explain(command: string, output: string): string | undefined {
    for (const host of this.missed?.in(`${command}\n${output}`) ?? []) this.refuse(host);
    const hosts = take(this.refused.untold);
    return hosts && `${describeBlocked(hosts)}\nOnly the user can do that. Go on without, or say what you need.`;
  }

  /** The hosts that were refused since the last call, for the run's history. */
  takeBlocked(): string[] | undefined {
    return take(this.refused.unrecorded);
  }

  async route(target: Target, scheme: 'http' | 'https'): Promise<Route> {
    const { listed = [], temporal } = this.rules.exits ?? {};
    const known = [...listed, ...(this.isForSetup || this.setupHosts.includes(nameOf(target)) ? [ANY_HOST] : [])];
    const through = isLoopbackHost(target.host) ? undefined : proxyFor(scheme, target);
    const judge = (entries: readonly Entry[]) => findRoute(target, entries, { through, temporal });
    const route = (await judge(known)) ?? (await judge(await this.rules.registries()));
    if (!route) throw this.refuse(nameOf(target));
    return route;
  }

  onReached(target: Target): void {
    if (this.isForSetup) this.setupHosts = [...new Set([...this.setupHosts, nameOf(target)])];
  }

  private refuse(host: string): Refusal {
    const { ever, untold, unrecorded } = this.refused;
    const message = describeBlocked([host]);
    if (untold.size < MAX_BLOCKED_HOSTS) untold.add(host);
    if (!ever.has(host) && ever.size < MAX_BLOCKED_HOSTS) {
      ever.add(host);
      unrecorded.add(host);
      this.rules.exits?.warn(message);
    }
    return new Refusal(message);
  }

  /** A service on the worker's loopback that is allowed gets the same port here, since no program asks a proxy for it. */
  private async listen(): Promise<void> {
    const { tools, exits } = this.rules;
    const services = new Map<string, { here: Target; there: Target }>();
    for (const { host, port } of exits?.listed ?? []) {
      const here = /^(\w.*\.)?localhost$/.test(host) ? PROXY.host : unbracketed(host);
      if (port && /^(127(\.\d+){3}|::1)$/.test(here))
        services.set(`${here}:${port}`, { here: { host: here, port }, there: { host, port } });
    }
    const forwards = [...services.values()];
    const namespace = await openNamespace(tools, exits ? [...forwards.map(({ here }) => here), PROXY] : []);
    const proxy = createProxy(this);
    for (const [index, server] of namespace.servers.entries()) {
      const there = forwards[index]?.there;
      server.maxConnections = MAX_CONNECTIONS;
      server.on('error', () => undefined);
      server.on('connection', (client) => {
        this.clients.add(client.setNoDelay());
        client.allowHalfOpen = true;
        client.on('error', () => undefined).once('close', () => this.clients.delete(client));
        if (there) tunnel(this, there, client).catch(() => client.destroy());
        else proxy(client);
      });
    }
    this.namespace = namespace;
    this.missed = exits && new MissedServices(namespace.tables);
  }
}

function take(hosts: Set<string>): string[] | undefined {
  const taken = [...hosts];
  hosts.clear();
  return taken.length > 0 ? taken : undefined;
}
