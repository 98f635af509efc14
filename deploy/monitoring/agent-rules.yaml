# For the Prometheus that scrapes an agent. As a PrometheusRule, this file is the spec.
groups:
  - name: flotilla-agent
    rules:
      - alert: FlotillaAgentDown
        expr: absent(flotilla_leader{program="flotilla-agent"} == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No Flotilla agent leads, or none is scraped.
          description: "Pods run on, but nothing repairs or reports on them. See: kubectl get pods -n flotilla-agent"
      - alert: FlotillaAgentDisconnected
        expr: flotilla_agent_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The agent has no connection to the {{ $labels.to }}.
          description: "Pods are left running. See: kubectl logs -n flotilla-agent deploy/flotilla-agent"
      # A token is renewed with two thirds of its lifetime left.
      - alert: FlotillaAgentTokenExpiring
        expr: flotilla_agent_token_expiry_timestamp_seconds - time() < flotilla_agent_token_lifetime_seconds / 2
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The agent's token for the hub is running out.
          description: Once it has expired, the cluster must be joined again. The agent's log says why it isn't renewed.
      - alert: FlotillaDriftKeepsReturning
        expr: increase(flotilla_drift_repairs_total[10m]) > 5
        for: 30m
        labels: {severity: info}
        annotations:
          summary: Something on this cluster keeps changing Flotilla's objects.
          description: At the hub, the workload's FieldContested problem names the field.
