apiVersion: apps/v1
kind: Deployment
metadata:
  name: cyberine-worker
spec:
  # No `replicas`: the autoscaler owns that number.
  selector:
    matchLabels:
      app.kubernetes.io/name: cyberine-worker
  strategy:
    rollingUpdate: { maxSurge: 1, maxUnavailable: 0 }
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cyberine-worker
      annotations:
        prometheus.io/scrape: 'true'
        prometheus.io/port: '9464'
    spec:
      # Longer than --drain-seconds.
      terminationGracePeriodSeconds: 90
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Kubernetes allows an unmasked /proc only in a user namespace.
      hostUsers: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        runAsGroup: 1000
        fsGroup: 1000
      containers:
        - name: worker
          image: cyberine-loop
          args:
            - worker
            - --task-queue=cyberine
            - --max-cost=5
            - --max-runs=8
            - --drain-seconds=60
            - --health-port=8080
            - --metrics-port=9464
          envFrom:
            - configMapRef: { name: cyberine-worker }
            - secretRef: { name: cyberine }
          env:
            # Named so that a pod does not start without it: its checkpoints would die with it.
            - name: CYBERINE_CHECKPOINT_REMOTE
              valueFrom:
                secretKeyRef: { name: cyberine, key: CYBERINE_CHECKPOINT_REMOTE }
          ports:
            - { name: health, containerPort: 8080 }
            - { name: metrics, containerPort: 9464 }
          startupProbe:
            httpGet: { path: /healthz, port: health }
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: { path: /healthz, port: health }
            # Patient, because a pod whose runs are compiling is slow, not dead.
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: { path: /readyz, port: health }
            timeoutSeconds: 5
          resources:
            requests: { cpu: '1', memory: 2Gi, ephemeral-storage: 10Gi }
            # Near this limit the worker kills the largest command.
            limits: { memory: 8Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
            # Bubblewrap needs these three.
            seccompProfile: { type: Unconfined }
            appArmorProfile: { type: Unconfined }
            procMount: Unmasked
          volumeMounts:
            - { name: cyberine-home, mountPath: /var/lib/cyberine }
            - { name: user-home, mountPath: /home/node }
            - { name: tmp, mountPath: /tmp }
      volumes:
        - { name: cyberine-home, emptyDir: {} }
        - { name: user-home, emptyDir: {} }
        - { name: tmp, emptyDir: {} }
