apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: cyberine-worker
spec:
  scaleTargetRef:
    name: cyberine-worker
  # Never 0: a run reaches the activity queue only after some worker has done its first workflow task.
  minReplicaCount: 1
  maxReplicaCount: 20
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        scaleUp:
          policies:
            - { type: Pods, value: 2, periodSeconds: 60 }
        # Slowly, because busy pods with no backlog look the same as idle ones.
        scaleDown:
          stabilizationWindowSeconds: 900
          policies:
            - { type: Pods, value: 1, periodSeconds: 300 }
  triggers:
    - type: temporal
      # The backlog as a whole, not per pod: runs wait only when every pod is full, however many there are.
      metricType: Value
      metadata:
        endpoint: set-by-kustomization
        namespace: set-by-kustomization
        taskQueue: cyberine
        # A run that no pod has room for waits as an activity task.
        queueTypes: activity
        targetQueueSize: '1'
