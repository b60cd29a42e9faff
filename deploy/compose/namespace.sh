#!/bin/sh
# Creates the namespace if it is missing. The server opens its port a while before it can serve.
set -eu

for _ in $(seq 60); do
  if temporal operator namespace describe --namespace "$TEMPORAL_NAMESPACE" >/dev/null 2>&1; then exit 0; fi
  temporal operator namespace create --namespace "$TEMPORAL_NAMESPACE" --retention "$RETENTION" || true
  sleep 2
done
echo "Could not create the namespace $TEMPORAL_NAMESPACE at $TEMPORAL_ADDRESS." >&2
exit 1
