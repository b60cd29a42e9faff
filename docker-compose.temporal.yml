# Temporal on PostgreSQL, its UI, and workers. Nothing here asks for a login, so every port stays on loopback.
# See deploy/README.md.
name: cyberine

x-admin-job: &admin-job
  image: temporalio/admin-tools:1.31.0
  entrypoint: [/bin/sh]
  restart: on-failure:5
  volumes:
    - ./deploy/compose:/setup:ro

services:
  postgresql:
    image: postgres:16.10-alpine
    restart: unless-stopped
    environment:
      POSTGRES_USER: temporal
      POSTGRES_PASSWORD: &database-password ${TEMPORAL_DB_PASSWORD:-temporal}
    volumes:
      - postgresql:/var/lib/postgresql/data
      - ./deploy/compose/databases.sql:/docker-entrypoint-initdb.d/databases.sql:ro
    networks: [database]
    healthcheck:
      # Over TCP, because the socket answers while the first start is still setting up.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=temporal]
      interval: 2s
      retries: 60

  temporal-schema:
    <<: *admin-job
    command: [/setup/schema.sh]
    environment:
      SQL_PASSWORD: *database-password
    networks: [database]
    depends_on:
      postgresql: { condition: service_healthy }

  temporal:
    image: temporalio/server:1.31.0
    restart: unless-stopped
    environment:
      DB: postgres12
      DB_PORT: '5432'
      POSTGRES_SEEDS: postgresql
      POSTGRES_USER: temporal
      POSTGRES_PWD: *database-password
      BIND_ON_IP: 0.0.0.0
      # The container has two addresses, and all its services are one process.
      TEMPORAL_BROADCAST_ADDRESS: 127.0.0.1
      DYNAMIC_CONFIG_FILE_PATH: /etc/temporal/dynamic-config.yaml
    volumes:
      - ./deploy/compose/dynamic-config.yaml:/etc/temporal/dynamic-config.yaml:ro
    networks: [default, database, ui]
    ports:
      - 127.0.0.1:7233:7233
    healthcheck:
      test: [CMD, nc, -z, 127.0.0.1, '7233']
      interval: 2s
      retries: 60
    depends_on:
      temporal-schema: { condition: service_completed_successfully }

  temporal-namespace:
    <<: *admin-job
    command: [/setup/namespace.sh]
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      TEMPORAL_NAMESPACE: default
      RETENTION: 720h # 30 days
    depends_on:
      temporal: { condition: service_healthy }

  temporal-ui:
    image: temporalio/ui:2.49.1
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
    networks: [ui]
    ports:
      - 127.0.0.1:8233:8080
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }

  worker:
    build:
      context: .
      dockerfile: deploy/Dockerfile
    command:
      - worker
      - --max-cost=${CYBERINE_MAX_COST:-5}
      - --max-runs=8
      - --health-port=8080
      - --metrics-port=9464
    restart: unless-stopped
    environment:
      TEMPORAL_ADDRESS: temporal:7233
      CYBERINE_CHECKPOINT_REMOTE: /checkpoints/remote.git
      # Passed on from your shell or .env, where set.
      CYBERINE_SUBAGENT_NESTING_CAP:
      ANTHROPIC_API_KEY:
      DEEPSEEK_API_KEY:
      GEMINI_API_KEY:
      OPENAI_API_KEY:
      OPENROUTER_API_KEY:
      # For pull requests, and for git over HTTPS on github.com and gitlab.com.
      GITHUB_TOKEN:
      GITLAB_TOKEN:
      # For other hosts: the `tokenEnv` of a forge in your config, and https://USER:TOKEN@HOST on a line for each.
      FORGE_TOKEN:
      CYBERINE_GIT_CREDENTIALS:
    volumes:
      # CYBERINE_HOME holds a pod's identity. A volume with no name gives each replica its own.
      - /var/lib/cyberine
      - checkpoints:/checkpoints
    # Longer than the 60 seconds for which a worker drains.
    stop_grace_period: 90s
    # Near this limit the worker kills the largest command. With swap, the pod would crawl instead.
    mem_limit: &memory ${CYBERINE_MEMORY:-8g}
    memswap_limit: *memory
    pids_limit: 8192
    cap_drop: [ALL]
    security_opt:
      - no-new-privileges:true
      # Bubblewrap needs these three.
      - seccomp=unconfined
      - apparmor=unconfined
      - systempaths=unconfined
    healthcheck:
      test: [CMD, node, -e, "fetch('http://127.0.0.1:8080/readyz').then((reply) => process.exit(reply.ok ? 0 : 1))"]
      interval: 10s
      start_period: 30s
    depends_on:
      temporal-namespace: { condition: service_completed_successfully }

networks:
  # Both are out of the workers' reach, since a repository's setup may reach any host that its worker can.
  database:
    internal: true
  ui:

volumes:
  postgresql:
  checkpoints:
