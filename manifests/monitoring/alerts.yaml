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
          runbook_url: docs/alerts.md#keelsonservicedown

      - alert: KeelsonServiceMissing
        expr: count by (namespace) (group by (namespace, service) (up{job="keelson"})) < 6 or absent(up{job="keelson"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Prometheus finds fewer than six services. Check the Deployments and the scrape job.
          runbook_url: docs/alerts.md#keelsonservicemissing

      - alert: KeelsonServiceNotReady
        expr: max by (namespace, service) (keelson_ready{job="keelson"}) == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: No replica of {{ $labels.service }} is ready. Its log names the dependency.
          runbook_url: docs/alerts.md#keelsonservicenotready

      - alert: KeelsonServiceRestarting
        expr: max by (namespace, service) (changes(process_start_time_seconds{job="keelson"}[30m])) >= 3
        labels: { severity: warning }
        annotations:
          summary: A pod of {{ $labels.service }} keeps restarting. Read its previous log.
          runbook_url: docs/alerts.md#keelsonservicerestarting

      - alert: KeelsonQueueStalled
        expr: >-
          max by (namespace, worker) (keelson_queue_depth{job="keelson"}) > 0
          and max by (namespace, worker) (keelson_tasks_running{job="keelson"}) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Tasks wait for {{ $labels.worker }}, which runs none. Check that it reaches NATS and the manager.
          runbook_url: docs/alerts.md#keelsonqueuestalled

      - alert: KeelsonResultsNotStored
        expr: sum by (namespace) (rate(claudie_nats_messages_unacknowledged{job="keelson"}[5m])) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The manager keeps handing results back to NATS. Check its log and MongoDB.
          runbook_url: docs/alerts.md#keelsonresultsnotstored

  # Every manager replica reports the whole fleet, so these never sum.
  - name: keelson-clusters
    rules:
      - alert: KeelsonControlPlaneLost
        expr: >-
          max by (namespace, manifest, cluster) (keelson_cluster_wait_age_seconds{job="keelson", reason="ControlPlaneLost"}) > 300
        labels: { severity: critical }
        annotations:
          summary: Cluster {{ $labels.cluster }} has lost its control plane.
          runbook_url: docs/alerts.md#keelsoncontrolplanelost

      - alert: KeelsonClusterFailing
        expr: max by (namespace, manifest, cluster) (keelson_cluster_health{job="keelson", health="Failing"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.cluster }} is failing. `keelson status` gives the cause.
          runbook_url: docs/alerts.md#keelsonclusterfailing

      - alert: KeelsonNodesNotReady
        expr: max by (namespace, manifest, cluster) (keelson_cluster_unready_nodes{job="keelson"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Nodes of cluster {{ $labels.cluster }} that are not ready: {{ $value }}."
          runbook_url: docs/alerts.md#keelsonnodesnotready

      # A user asked for the first two waits, the third has its own alert, and drift may be meant to last.
      - alert: KeelsonWaitTooLong
        expr: >-
          max by (namespace, manifest, cluster, reason)
          (keelson_cluster_wait_age_seconds{job="keelson", reason!~"Paused|DeletionProtected|ControlPlaneLost|Drifted|OutsideWindow|Released|OnTrial"}) > 3600
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.cluster }} has waited over an hour ({{ $labels.reason }}).
          runbook_url: docs/alerts.md#keelsonwaittoolong

      - alert: KeelsonSnapshotOld
        expr: >-
          max by (namespace, manifest, cluster) (keelson_cluster_snapshot_age_seconds{job="keelson"})
          > 2 * max by (namespace, manifest, cluster) (keelson_cluster_snapshot_period_seconds{job="keelson"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Cluster {{ $labels.cluster }} has had no snapshot of etcd for two periods.
          runbook_url: docs/alerts.md#keelsonsnapshotold

      - alert: KeelsonBundleFailing
        expr: max by (namespace, manifest, cluster) (keelson_cluster_failing_bundles{job="keelson"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Bundles that fail on cluster {{ $labels.cluster }}: {{ $value }}."
          runbook_url: docs/alerts.md#keelsonbundlefailing

      - alert: KeelsonClusterCertificateExpiring
        expr: >-
          min by (namespace, manifest, cluster) (keelson_cluster_certificate_expiry_timestamp_seconds{job="keelson"})
          - time() < 14 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A certificate of cluster {{ $labels.cluster }} has under 14 days left.
          runbook_url: docs/alerts.md#keelsonclustercertificateexpiring

  # Every operator replica reports what the second bucket has, and 0 if there is none or it cannot be read.
  - name: keelson-backups
    rules:
      - alert: KeelsonBackupMissing
        expr: max by (namespace) (keelson_backup_last_success_timestamp_seconds{job="keelson"}) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Keelson's own state has no backup. `keelson backup list` says why.
          runbook_url: docs/alerts.md#keelsonbackupmissing

      - alert: KeelsonBackupOld
        expr: >-
          time() - (max by (namespace) (keelson_backup_last_success_timestamp_seconds{job="keelson"}) > 0)
          > 2 * max by (namespace) (keelson_backup_period_seconds{job="keelson"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: The last backup of Keelson's own state is over two periods old. `keelson backup list` says why.
          runbook_url: docs/alerts.md#keelsonbackupold

  - name: keelson-certificates
    rules:
      - alert: KeelsonCertificateExpiring
        expr: >-
          min by (namespace, service, certificate) (keelson_certificate_expiry_timestamp_seconds{job="keelson", certificate="service"})
          - time() < 14 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The certificate of {{ $labels.service }} has under 14 days left.
          runbook_url: docs/alerts.md#keelsoncertificateexpiring
