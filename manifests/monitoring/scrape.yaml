# A whole Prometheus configuration; copy the job into your own. Prometheus must be allowed to list and watch the pods.
scrape_configs:
  - job_name: keelson
    scrape_interval: 15s
    kubernetes_sd_configs:
      - role: pod
        namespaces:
          names: [claudie]
        selectors:
          - role: pod
            label: app.kubernetes.io/part-of=claudie
    relabel_configs:
      - source_labels: [__meta_kubernetes_pod_container_port_name]
        regex: metrics
        action: keep
      # An evicted pod stays listed, and would be a target that is down for good.
      - source_labels: [__meta_kubernetes_pod_phase]
        regex: Succeeded|Failed
        action: drop
      - source_labels: [__meta_kubernetes_pod_label_app_kubernetes_io_name]
        target_label: service
      - source_labels: [__meta_kubernetes_namespace]
        target_label: namespace
      - source_labels: [__meta_kubernetes_pod_name]
        target_label: pod
