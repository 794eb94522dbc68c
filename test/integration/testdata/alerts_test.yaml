rule_files: [alerts.yaml]
tests:
  - name: a quiet cluster with a cordoned GPU
    interval: 1m
    input_series:
      - {series: gpu_islands_pass_through, values: 0x90}
      - {series: gpu_islands_bypassed_pods, values: 3x90}
      - {series: gpu_islands_longest_wait_seconds, values: 600x90}
      - {series: 'gpu_islands_degraded_links{node="a"}', values: 0x90}
      - {series: gpu_islands_scheduler_lease_fresh, values: 1x90}
      - {series: 'gpu_islands_unhealthy_since_timestamp_seconds{node="a",gpu="1",cause="Cordoned"}', values: 1x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 85m, exp_samples: []}
  - name: everything at once
    interval: 1m
    input_series:
      - {series: gpu_islands_bypassed_pods, values: 0+1x90}
      - {series: gpu_islands_longest_wait_seconds, values: 0+60x90}
      - {series: 'gpu_islands_degraded_links{node="a"}', values: 7x90}
      - {series: 'gpu_islands_promise_mismatches_total{node="a"}', values: 0+1x90}
      - {series: gpu_islands_scheduler_lease_fresh, values: 0x90}
      - {series: 'gpu_islands_unhealthy_since_timestamp_seconds{node="a",gpu="1",cause="Lost"}', values: 1x90}
      - {series: 'gpu_islands_verb_seconds_bucket{verb="bind",le="2.5"}', values: 0x90}
      - {series: 'gpu_islands_verb_seconds_bucket{verb="bind",le="10"}', values: 0+1x90}
      - {series: 'gpu_islands_verb_seconds_bucket{verb="bind",le="+Inf"}', values: 0+1x90}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertstate="firing"})', eval_time: 85m, exp_samples: [{value: 8}]}
    alert_rule_test:
      - alertname: GPUIslandsUnhealthyGPU
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: warning, node: a, gpu: "1", cause: Lost}
            exp_annotations: {summary: GPU 1 of a is out of service (Lost).}
  - name: a switch that was left on
    interval: 1m
    input_series:
      - {series: gpu_islands_pass_through, values: 1x90}
    promql_expr_test:
      - {expr: count by (alertname) (ALERTS), eval_time: 85m, exp_samples: [{labels: '{alertname="GPUIslandsPassThrough"}', value: 1}]}
  - name: a set that does not drain
    interval: 1m
    input_series:
      - {series: gpu_islands_pass_through, values: 0x370}
      - {series: gpu_islands_idle_held_gpus, values: 3x370}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5h, exp_samples: []}
      - {expr: 'count by (alertname) (ALERTS{alertstate="firing"})', eval_time: 365m, exp_samples: [{labels: '{alertname="GPUIslandsIdleUnderHold"}', value: 1}]}
