# Run with: promtool test rules deploy/monitoring/testdata/rules-test.yaml
rule_files: [../hub-rules.yaml, ../agent-rules.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy fleet with a standby is quiet
    interval: 1m
    input_series:
      - {series: 'flotilla_leader{program="flotilla-hub",instance="a"}', values: 1x90}
      - {series: 'flotilla_leader{program="flotilla-hub",instance="b"}', values: 0x90}
      - {series: 'flotilla_leader{program="flotilla-agent"}', values: 1x90}
      - {series: 'flotilla_cluster_ready{spoke="eu-1",reason="Heartbeat"}', values: 1x90}
      - {series: 'flotilla_workloads{kind="Runner",reason="Failing"}', values: 0x90}
      - {series: 'flotilla_placements{kind="Runner",reason="FailoverHeld"}', values: 0x90}
      - {series: 'flotilla_agent_connected{to="hub"}', values: 1x90}
      - {series: 'flotilla_autoscalers{reason="Ready"}', values: 4x90}
      - {series: 'flotilla_autoscalers{reason="ScalingDisabled"}', values: 1x90}
      - {series: 'flotilla_autoscalers_limited{reason="TooFewReplicas"}', values: 2x90}
      # Tokens of 24 hours, with 18 hours left at the start.
      - {series: flotilla_agent_token_expiry_timestamp_seconds, values: 64800x90}
      - {series: flotilla_agent_token_lifetime_seconds, values: 86400x90}
      - {series: 'flotilla_cluster_token_expiry_timestamp_seconds{spoke="eu-1"}', values: 64800x90}
      - {series: 'flotilla_cluster_token_lifetime_seconds{spoke="eu-1"}', values: 86400x90}
      - {series: flotilla_drift_repairs_total, values: 3x90}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 80m, exp_samples: []}
  - name: every fault fires its alert
    interval: 1m
    input_series:
      - {series: 'flotilla_leader{program="flotilla-hub"}', values: 0x1500}
      - {series: 'flotilla_cluster_ready{spoke="eu-1",reason="Silent"}', values: 0x1500}
      - {series: 'flotilla_cluster_ready{spoke="eu-2",reason="NeverJoined"}', values: 0x1500}
      - {series: 'flotilla_cluster_orphans{spoke="us-1"}', values: 1x1500}
      - {series: 'flotilla_autoscalers{reason="NoMetricsAPI"}', values: 1x1500}
      - {series: 'flotilla_autoscalers_limited{reason="UsageUnknown"}', values: 1x1500}
      - {series: 'flotilla_autoscalers_limited{reason="TooManyReplicas"}', values: 1x1500}
      - {series: 'flotilla_workloads{kind="Runner",reason="Failing"}', values: 1x1500}
      - {series: 'flotilla_workloads{kind="Runner",reason="RolloutHalted"}', values: 1x1500}
      - {series: 'flotilla_placements{kind="Runner",reason="FailoverHeld"}', values: 1x1500}
      - {series: 'flotilla_unplaced_replicas{kind="Runner"}', values: 2x1500}
      - {series: 'flotilla_agent_connected{to="hub"}', values: 0x1500}
      - {series: flotilla_agent_token_expiry_timestamp_seconds, values: 432000x1500}
      - {series: flotilla_agent_token_lifetime_seconds, values: 2592000x1500}
      - {series: 'flotilla_cluster_token_expiry_timestamp_seconds{spoke="eu-1"}', values: 64800x1500}
      - {series: 'flotilla_cluster_token_lifetime_seconds{spoke="eu-1"}', values: 86400x1500}
      - {series: flotilla_drift_repairs_total, values: 0+1x1500}
    promql_expr_test:
      - {expr: 'count(count by (alertname) (ALERTS{alertstate="firing"}))', eval_time: 1450m, exp_samples: [{labels: "{}", value: 16}]}
  - name: a new leader doesn't restart an alert's wait
    interval: 1m
    input_series:
      - {series: 'flotilla_workloads{kind="Runner",reason="Failing",instance="a"}', values: 1x9 stale}
      - {series: 'flotilla_workloads{kind="Runner",reason="Failing",instance="b"}', values: _x10 1x10}
    promql_expr_test:
      - {expr: 'count(ALERTS{alertname="FlotillaWorkloadsFailing",alertstate="firing"})', eval_time: 16m, exp_samples: [{labels: "{}", value: 1}]}
