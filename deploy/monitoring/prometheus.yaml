# For a Prometheus that runs in the cluster and may list its pods. It scrapes each replica, not a Service,
# since only the leader has the fleet's figures.
scrape_configs:
  - job_name: flotilla
    kubernetes_sd_configs:
      - role: pod
        namespaces: {names: [flotilla-system, flotilla-agent]}
        selectors: [{role: pod, label: app.kubernetes.io/part-of=flotilla}]
    relabel_configs:
      - {source_labels: [__meta_kubernetes_pod_container_port_name], regex: metrics, action: keep}
      - {source_labels: [__meta_kubernetes_pod_name], target_label: instance}
