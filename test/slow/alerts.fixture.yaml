# For `promtool test rules`.
rule_files: [../../deploy/alerts.yaml]
evaluation_interval: 5m
tests:
  - name: a fleet in trouble
    interval: 1m
    input_series:
      - { series: 'cyberine_runs{agent="a",status="failed"}', values: 0+1x90 }
      - { series: 'cyberine_runs{agent="a",status="completed"}', values: 0+2x90 }
      - { series: 'cyberine_run_duration_seconds_bucket{agent="a",le="3600"}', values: 0+1x90 }
      - { series: 'cyberine_run_duration_seconds_bucket{agent="a",le="7200"}', values: 0+3x90 }
      - { series: 'cyberine_run_duration_seconds_bucket{agent="a",le="+Inf"}', values: 0+3x90 }
      - { series: 'cyberine_checks{agent="a",outcome="failed"}', values: 0+4x90 }
      - { series: 'cyberine_checks{agent="a",outcome="passed"}', values: 0+1x90 }
      - { series: 'cyberine_pull_requests{agent="a",event="opened"}', values: 0+1x90 }
      - { series: 'cyberine_pull_requests{agent="a",event="merged"}', values: 0+0x90 }
      # One pod takes over from another.
      - { series: 'cyberine_waiting_for_approval{taskQueue="q",pod="1"}', values: 1+0x70 stale }
      - { series: 'cyberine_waiting_for_approval{taskQueue="q",pod="2"}', values: _x70 1+0x20 }
      - { series: 'cyberine_tokens{agent="a",kind="input"}', values: 0+100000x90 }
      - { series: 'cyberine_model_calls{agent="a",metered="false"}', values: 0+1x90 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 90m
        exp_samples:
          - { labels: '{alertname="CyberineRunsFail"}', value: 1 }
          - { labels: '{alertname="CyberineRunsAreSlow"}', value: 1 }
          - { labels: '{alertname="CyberineChecksFail"}', value: 1 }
          - { labels: '{alertname="CyberineRequestsAreNotMerged"}', value: 1 }
          - { labels: '{alertname="CyberineApprovalsWait"}', value: 1 }
          - { labels: '{alertname="CyberineCacheIsMissed"}', value: 1 }
          - { labels: '{alertname="CyberineModelCallsFail"}', value: 1 }

  - name: a busy fleet with some failures, and a quiet agent with one
    interval: 1m
    input_series:
      - { series: 'cyberine_runs{agent="a",status="failed"}', values: 0+1x90 }
      - { series: 'cyberine_runs{agent="a",status="cancelled"}', values: 0+3x90 }
      - { series: 'cyberine_runs{agent="a",status="completed"}', values: 0+4x90 }
      - { series: 'cyberine_runs{agent="quiet",status="failed"}', values: 0+0x60 1+0x30 }
      - { series: 'cyberine_run_duration_seconds_bucket{agent="a",le="3600"}', values: 0+19x90 }
      - { series: 'cyberine_run_duration_seconds_bucket{agent="a",le="7200"}', values: 0+20x90 }
      - { series: 'cyberine_run_duration_seconds_bucket{agent="a",le="+Inf"}', values: 0+20x90 }
      - { series: 'cyberine_checks{agent="a",outcome="failed"}', values: 0+1x90 }
      - { series: 'cyberine_checks{agent="a",outcome="passed"}', values: 0+1x90 }
      - { series: 'cyberine_pull_requests{agent="a",event="opened"}', values: 0+2x90 }
      - { series: 'cyberine_pull_requests{agent="a",event="merged"}', values: 0+1x90 }
      - { series: 'cyberine_waiting_for_approval{taskQueue="q"}', values: 0+0x70 1+0x20 }
      - { series: 'cyberine_tokens{agent="a",kind="input"}', values: 0+100000x90 }
      - { series: 'cyberine_tokens{agent="a",kind="cache_read"}', values: 0+900000x90 }
      - { series: 'cyberine_model_calls{agent="a",metered="false"}', values: 0+1x90 }
      - { series: 'cyberine_model_calls{agent="a",metered="true"}', values: 0+9x90 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 90m, exp_samples: [] }
