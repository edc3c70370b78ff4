# Prometheus rules for the labels that scrape.yaml sets. alerts.test.yaml has their cases.
groups:
  - name: keelson-services
    rules:
      - alert: KeelsonServiceDown
        expr: max by (namespace, service) (up{job="keelson"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of {{ $labels.service }} answers. Check its pods.

      - alert: KeelsonServiceMissing
        expr: count by (namespace) (group by (namespace, service) (up{job="keelson"})) < 6 or absent(up{job="keelson"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Prometheus finds fewer than six services. Check the Deployments and the scrape job.

      - alert: KeelsonServiceNotReady
        expr: max by (namespace, service) (keelson_ready{job="keelson"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of {{ $labels.service }} is ready. Its log names the dependency.

      - alert: KeelsonServiceRestarting
        expr: max by (namespace, service) (changes(process_start_time_seconds{job="keelson"}[30m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: A pod of {{ $labels.service }} keeps restarting. Read its previous log.

      - alert: KeelsonQueueStalled
        expr: >-
          max by (namespace, worker) (keelson_queue_depth{job="keelson"}) > 0
          and max by (namespace, worker) (keelson_tasks_running{job="keelson"}) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Tasks wait for {{ $labels.worker }}, which runs none. Check that it reaches NATS and the manager.

      - alert: KeelsonResultsNotStored
        expr: sum by (namespace) (rate(claudie_nats_messages_unacknowledged{job="keelson"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The manager keeps handing results back to NATS. Check its log and MongoDB.

  # Every manager replica reports the whole fleet, so these never sum.
  - name: keelson-clusters
    rules:
      - alert: KeelsonControlPlaneLost
        expr: max by (namespace) (keelson_wait_age_seconds{job="keelson", reason="ControlPlaneLost"}) > 300
        labels: { severity: critical }
        annotations:
          summary: A cluster has lost its control plane. `keelson status -A` names it and the way out.

      - alert: KeelsonClusterFailing
        expr: max by (namespace) (keelson_clusters{job="keelson", state="error"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Clusters in error: {{ $value }}. `keelson status -A` names them and the causes."

      - alert: KeelsonNodesNotReady
        expr: max by (namespace) (keelson_nodes{job="keelson", stage="NotReady"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Nodes that are not ready: {{ $value }}. `keelson status -A` names them."

      # A user asked for the first two waits, the third has its own alert, and drift may be meant to last.
      - alert: KeelsonWaitTooLong
        expr: >-
          max by (namespace, reason)
          (keelson_wait_age_seconds{job="keelson", reason!~"Paused|DeletionProtected|ControlPlaneLost|Drifted|OutsideWindow|Released|OnTrial"}) > 3600
        labels: { severity: warning }
        annotations:
          summary: A cluster has waited over an hour ({{ $labels.reason }}). `keelson status -A` names the way out.

  # Every operator replica reports what the second bucket has, and 0 if there is none or it cannot be read.
  - name: keelson-backups
    rules:
      - alert: KeelsonBackupMissing
        expr: max by (namespace) (keelson_backup_last_success_timestamp_seconds{job="keelson"}) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Keelson's own state has no backup. `keelson backup list` says why.

      - alert: KeelsonBackupOld
        expr: >-
          time() - (max by (namespace) (keelson_backup_last_success_timestamp_seconds{job="keelson"}) > 0)
          > 2 * max by (namespace) (keelson_backup_period_seconds{job="keelson"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The last backup of Keelson's own state is over two periods old. `keelson backup list` says why.

  - name: keelson-certificates
    rules:
      - alert: KeelsonCertificateExpiring
        expr: >-
          min by (namespace, service, certificate) (keelson_certificate_expiry_timestamp_seconds{job="keelson"})
          - time() < 14 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.certificate }} certificate that {{ $labels.service }} reports has under 14 days left.
