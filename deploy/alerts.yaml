# Prometheus rules for a fleet whose workers have --metrics-port. The thresholds are a start: fit them to your runs.
groups:
  - name: cyberine
    rules:
      - alert: CyberineRunsFail
        expr: |
          sum by (agent) (increase(cyberine_runs{status!~"completed|cancelled"}[1h])) > 2
            > sum by (agent) (increase(cyberine_runs[1h])) * 0.25
        annotations:
          summary: Over a quarter of the runs of {{ $labels.agent }} did not complete. See "cyberine list --since 1h".

      - alert: CyberineRunsAreSlow
        expr: |
          histogram_quantile(0.9, sum by (agent, le) (rate(cyberine_run_duration_seconds_bucket[6h]))) > 3600
        for: 30m
        annotations:
          summary: A tenth of the runs of {{ $labels.agent }} took over an hour.

      - alert: CyberineChecksFail
        expr: |
          sum by (agent) (increase(cyberine_checks{outcome="failed"}[1h])) > 4
            > sum by (agent) (increase(cyberine_checks[1h])) * 0.75
        annotations:
          summary: Most checks of {{ $labels.agent }} fail. The check itself or its setup may be broken.

      # Only a ticket sees a merge, so remove this rule if your requests are not tended.
      - alert: CyberineRequestsAreNotMerged
        expr: |
          sum(increase(cyberine_pull_requests{event="opened"}[7d])) > 9
            > sum(increase(cyberine_pull_requests{event="merged"}[7d])) * 4
        annotations:
          summary: Under a quarter as many pull requests were merged this week as were opened.

      # Every pod reports the whole queue's figure, hence max.
      - alert: CyberineApprovalsWait
        expr: max by (taskQueue) (cyberine_waiting_for_approval) > 0
        for: 30m
        annotations:
          summary: For half an hour, some agent on {{ $labels.taskQueue }} has been waiting for an approval.

      # It asks for the share that missed, since a cache that is never read has no series.
      - alert: CyberineCacheIsMissed
        expr: |
          sum by (agent) (increase(cyberine_tokens{kind=~"input|cache_write"}[1h])) > 1e6
            > sum by (agent) (increase(cyberine_tokens{kind!="output"}[1h])) * 0.5
        for: 15m
        annotations:
          summary: Under half of the input of {{ $labels.agent }} comes from the provider's cache.

      - alert: CyberineModelCallsFail
        expr: |
          sum by (agent) (increase(cyberine_model_calls{metered="false"}[15m])) > 4
            > sum by (agent) (increase(cyberine_model_calls[15m])) * 0.25
        annotations:
          summary: Over a quarter of the model calls of {{ $labels.agent }} bring no usage, as when a provider fails.
