#!/bin/sh
# Checks the compose stack as far as that can be done with no container engine. The nightly suite checks the manifests.
set -eu
cd "$(dirname "$0")/.."

command -v docker-compose >/dev/null || {
  echo "check-deploy: docker-compose is not on PATH." >&2
  exit 1
}
for script in deploy/compose/*.sh; do sh -n "$script"; done

compose=$(docker-compose --file docker-compose.temporal.yml config --format json)
printf '%s' "$compose" | node -e '
  const { existsSync, readFileSync } = require("node:fs");
  const { services } = JSON.parse(readFileSync(0, "utf8"));
  for (const [name, service] of Object.entries(services)) {
    const { image, build, entrypoint, restart, command, networks, ports = [], volumes = [] } = service;
    const check = (holds, fault) => {
      if (holds) return;
      console.error(`check-deploy: ${name} ${fault}.`);
      process.exitCode = 1;
    };
    if (build) check(existsSync(`${build.context}/${build.dockerfile}`), "has no Dockerfile");
    else check(/:\d+\.\d+/.test(image), "has no pinned version");
    // Only the set-up jobs have an entry point of their own.
    check(entrypoint || restart === "unless-stopped", "would stay down after a reboot");
    check(ports.every((port) => port.host_ip === "127.0.0.1"), "publishes a port beyond loopback");
    check(volumes.every(({ type, source }) => type !== "bind" || existsSync(source)), "mounts a missing file");
    const meetsWorkers = Object.keys(networks).some((network) => network in services.worker.networks);
    check(!meetsWorkers || /^(worker|temporal|temporal-namespace)$/.test(name), "can be reached from the workers");
    if (name !== "worker") continue;
    check(command.some((flag) => /^--max-cost=\d/.test(flag)), "has no cost limit");
    check(service.mem_limit > 0, "has no memory limit");
    for (const obstacle of ["seccomp", "apparmor", "systempaths"]) {
      check(service.security_opt.includes(`${obstacle}=unconfined`), `leaves ${obstacle} in the way of bubblewrap`);
    }
  }
'

echo "The compose file passes the offline checks."
