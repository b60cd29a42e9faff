apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization

resources:
  - worker.yaml
  - network-policy.yaml
  - autoscaling.yaml

images:
  - name: cyberine-loop
    newName: registry.example.com/cyberine-loop
    newTag: 0.2.0

configMapGenerator:
  - name: cyberine-worker
    literals:
      - TEMPORAL_ADDRESS=temporal-frontend.temporal.svc.cluster.local:7233
      - TEMPORAL_NAMESPACE=default

# The autoscaler watches the server and namespace that the workers use.
replacements:
  - source: { kind: ConfigMap, name: cyberine-worker, fieldPath: data.TEMPORAL_ADDRESS }
    targets:
      - select: { kind: ScaledObject }
        fieldPaths: [spec.triggers.0.metadata.endpoint]
  - source: { kind: ConfigMap, name: cyberine-worker, fieldPath: data.TEMPORAL_NAMESPACE }
    targets:
      - select: { kind: ScaledObject }
        fieldPaths: [spec.triggers.0.metadata.namespace]
