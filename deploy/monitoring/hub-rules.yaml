# For the Prometheus that scrapes the hub. As a PrometheusRule, this file is the spec.
groups:
  - name: flotilla-hub
    rules:
      - alert: FlotillaHubDown
        expr: absent(flotilla_leader{program="flotilla-hub"} == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Flotilla hub leads, or none is scraped.
          description: "Pods run on, but nothing scales, fails over or rolls out. See: kubectl get pods -n flotilla-system"
      - alert: FlotillaFailoverHeld
        expr: sum without (instance, pod, kind) (flotilla_placements{reason="FailoverHeld"}) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Most clusters are silent, so the hub replaces none of their replicas.
          description: Check the network path to the hub's API server. If a cluster is really lost, drain it.
      - alert: FlotillaClusterSilent
        expr: max without (instance, pod) (flotilla_cluster_ready{reason="Silent"}) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The heartbeat of {{ $labels.spoke }} has stopped.
          description: "Its pods are left running. See: kubectl describe remotecluster {{ $labels.spoke }}"
      # A token is renewed with two thirds of its lifetime left.
      - alert: FlotillaClusterTokenExpiring
        expr: max without (instance, pod) (flotilla_cluster_token_expiry_timestamp_seconds - time() < flotilla_cluster_token_lifetime_seconds / 2)
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The token of {{ $labels.spoke }} is running out.
          description: "Once it has expired, the cluster must be joined again. See: kubectl flotilla clusters {{ $labels.spoke }}"
      - alert: FlotillaClusterNotJoined
        expr: max without (instance, pod) (flotilla_cluster_ready{reason=~"NeverJoined|SetupFailed"}) == 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.spoke }} is registered and can't be used ({{ $labels.reason }})."
          description: "See: kubectl describe remotecluster {{ $labels.spoke }}"
      - alert: FlotillaWorkloadsStalled
        expr: max without (instance, pod) (flotilla_workloads{reason=~"InvalidSpec|MissingInput|RolloutHalted|RolledBack|HubError"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of kind {{ $labels.kind }} can't go on ({{ $labels.reason }})."
          description: "See: kubectl flotilla status -A"
      - alert: FlotillaWorkloadsFailing
        expr: max without (instance, pod) (flotilla_workloads{reason="Failing"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods are failing in {{ $value }} of kind {{ $labels.kind }}.
          description: "See: kubectl flotilla status -A"
      - alert: FlotillaReplicasUnplaced
        expr: max without (instance, pod) (flotilla_unplaced_replicas) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} replicas of kind {{ $labels.kind }} have no cluster."
          description: "The workload's Placed condition gives each cluster's reason. See: kubectl flotilla status -A"
      - alert: FlotillaAutoscalersInactive
        expr: max without (instance, pod) (flotilla_autoscalers{reason!~"Ready|ScalingDisabled"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} FleetAutoscalers don't follow their metrics ({{ $labels.reason }})."
          description: "The Ready condition says why. See: kubectl get fleetautoscalers -A"
      - alert: FlotillaAutoscalersHeld
        expr: max without (instance, pod) (flotilla_autoscalers_limited{reason=~"ClusterSilent|FailoverHeld|UsageUnknown"}) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $value }} FleetAutoscalers don't scale down, because pods are out of sight ({{ $labels.reason }})."
          description: "The ScalingLimited condition names the clusters. See: kubectl describe fleetautoscalers -A"
      - alert: FlotillaAutoscalersAtMax
        expr: max without (instance, pod) (flotilla_autoscalers_limited{reason="TooManyReplicas"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} FleetAutoscalers need more than their maxReplicas."
          description: "See: kubectl get fleetautoscalers -A"
      - alert: FlotillaOrphans
        expr: max without (instance, pod) (flotilla_cluster_orphans) > 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.spoke }} runs {{ $value }} workloads that the hub doesn't manage."
          description: "See: kubectl flotilla orphans {{ $labels.spoke }}"
