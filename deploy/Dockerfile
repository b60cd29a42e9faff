# From the project's root: docker build -f deploy/Dockerfile -t cyberine-loop:0.2.0 .
# Debian, because Temporal's native module needs glibc.
ARG NODE_IMAGE=node:22.20.0-bookworm-slim

FROM ${NODE_IMAGE} AS build
WORKDIR /app
# The sources come first, since `npm ci` also builds dist/.
COPY . .
RUN npm ci && npm prune --omit=dev --ignore-scripts

FROM ${NODE_IMAGE}
RUN apt-get update \
  && apt-get install --yes --no-install-recommends \
    bubblewrap ca-certificates git git-lfs openssh-client tini util-linux \
  && rm -rf /var/lib/apt/lists/* \
  && install -d -o node -g node /var/lib/cyberine /checkpoints /workspaces \
  && printf '#!/bin/sh\nexec node /app/dist/cli/main.js "$@"\n' > /usr/local/bin/cyberine \
  && chmod 755 /usr/local/bin/cyberine
COPY deploy/gitconfig /etc/cyberine.gitconfig
# Included, since git-lfs has put its filter in the system's file.
RUN chmod 644 /etc/cyberine.gitconfig && git config --system include.path /etc/cyberine.gitconfig
COPY --from=build /app/package.json /app/
COPY --from=build /app/node_modules /app/node_modules
COPY --from=build /app/dist /app/dist

ENV CYBERINE_HOME=/var/lib/cyberine
# The image's `node` user, by number so that Kubernetes can tell it is not root.
USER 1000:1000
# The current folder is the default workspace root, so it must hold nothing of the worker's.
WORKDIR /workspaces
EXPOSE 8080 9464
# tini reaps the processes that the model's commands orphan.
ENTRYPOINT ["tini", "--", "cyberine"]
CMD ["worker", "--max-cost", "5", "--health-port", "8080", "--metrics-port", "9464"]
