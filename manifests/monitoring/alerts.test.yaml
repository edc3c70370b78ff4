# promtool test rules alerts.test.yaml
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: a service is down only when all its replicas are
    interval: 1m
    input_series:
      - series: up{job="keelson", namespace="claudie", service="kuber", pod="a"}
        values: 1 0+0x20
      - series: up{job="keelson", namespace="claudie", service="manager", pod="b"}
        values: 0+0x20
      - series: up{job="keelson", namespace="claudie", service="manager", pod="c"}
        values: 1+0x20
    alert_rule_test:
      - { eval_time: 5m, alertname: KeelsonServiceDown, exp_alerts: [] }
      - eval_time: 6m
        alertname: KeelsonServiceDown
        exp_alerts:
          - exp_labels: { namespace: claudie, service: kuber, severity: critical }
            exp_annotations:
              summary: No replica of kuber answers. Check its pods.
              runbook_url: docs/alerts.md#keelsonservicedown

  - name: a second replica does not stand in for a service that vanished
    interval: 1m
    input_series:
      - series: up{job="keelson", namespace="claudie", service="claudie-operator"}
        values: 1+0x40
      - series: up{job="keelson", namespace="claudie", service="manager"}
        values: 1+0x40
      - series: up{job="keelson", namespace="claudie", service="terraformer"}
        values: 1+0x40
      - series: up{job="keelson", namespace="claudie", service="ansibler"}
        values: 1+0x40
      - series: up{job="keelson", namespace="claudie", service="kube-eleven"}
        values: 1+0x40
      - series: up{job="keelson", namespace="claudie", service="manager", pod="b"}
        values: 1+0x40
      - series: up{job="keelson", namespace="claudie", service="kuber"}
        values: 1+0x15 stale
    alert_rule_test:
      - { eval_time: 25m, alertname: KeelsonServiceMissing, exp_alerts: [] }
      - eval_time: 26m
        alertname: KeelsonServiceMissing
        exp_alerts:
          - exp_labels: { namespace: claudie, severity: critical }
            exp_annotations:
              summary: Prometheus finds fewer than six services. Check the Deployments and the scrape job.
              runbook_url: docs/alerts.md#keelsonservicemissing

  - name: nothing is scraped at all
    interval: 1m
    alert_rule_test:
      - eval_time: 10m
        alertname: KeelsonServiceMissing
        exp_alerts:
          - exp_labels: { job: keelson, severity: critical }
            exp_annotations:
              summary: Prometheus finds fewer than six services. Check the Deployments and the scrape job.
              runbook_url: docs/alerts.md#keelsonservicemissing

  - name: a service is not ready only when no replica is
    interval: 1m
    input_series:
      - series: keelson_ready{job="keelson", namespace="claudie", service="manager", pod="a"}
        values: 0+0x9 1+0x5
      - series: keelson_ready{job="keelson", namespace="claudie", service="kuber", pod="b"}
        values: 0+0x15
      - series: keelson_ready{job="keelson", namespace="claudie", service="kuber", pod="c"}
        values: 1+0x15
    alert_rule_test:
      - { eval_time: 4m, alertname: KeelsonServiceNotReady, exp_alerts: [] }
      - eval_time: 5m
        alertname: KeelsonServiceNotReady
        exp_alerts:
          - exp_labels: { namespace: claudie, service: manager, severity: critical }
            exp_annotations:
              summary: No replica of manager is ready. Its log names the dependency.
              runbook_url: docs/alerts.md#keelsonservicenotready
      - { eval_time: 10m, alertname: KeelsonServiceNotReady, exp_alerts: [] }

  - name: the third restart in half an hour
    interval: 1m
    input_series:
      - series: process_start_time_seconds{job="keelson", namespace="claudie", service="kuber"}
        values: 0 0 120 120 240 240 360+0x40
    alert_rule_test:
      - { eval_time: 5m, alertname: KeelsonServiceRestarting, exp_alerts: [] }
      - eval_time: 6m
        alertname: KeelsonServiceRestarting
        exp_alerts:
          - exp_labels: { namespace: claudie, service: kuber, severity: warning }
            exp_annotations:
              summary: A pod of kuber keeps restarting. Read its previous log.
              runbook_url: docs/alerts.md#keelsonservicerestarting
      - { eval_time: 40m, alertname: KeelsonServiceRestarting, exp_alerts: [] }

  - name: a busy or an idle worker is not stalled
    interval: 1m
    input_series:
      - series: keelson_queue_depth{job="keelson", namespace="claudie", worker="kuber"}
        values: 2+0x15
      - series: keelson_tasks_running{job="keelson", namespace="claudie", worker="kuber"}
        values: 0+0x15
      - series: keelson_queue_depth{job="keelson", namespace="claudie", worker="ansibler"}
        values: 40+0x15
      - series: keelson_tasks_running{job="keelson", namespace="claudie", worker="ansibler"}
        values: 8+0x15
      - series: keelson_queue_depth{job="keelson", namespace="claudie", worker="terraformer"}
        values: 0+0x15
      - series: keelson_tasks_running{job="keelson", namespace="claudie", worker="terraformer"}
        values: 0+0x15
    alert_rule_test:
      - { eval_time: 9m, alertname: KeelsonQueueStalled, exp_alerts: [] }
      - eval_time: 10m
        alertname: KeelsonQueueStalled
        exp_alerts:
          - exp_labels: { namespace: claudie, worker: kuber, severity: critical }
            exp_annotations:
              summary: Tasks wait for kuber, which runs none. Check that it reaches NATS and the manager.
              runbook_url: docs/alerts.md#keelsonqueuestalled

  - name: a burst of returned results passes, a steady flow does not
    interval: 1m
    input_series:
      - series: claudie_nats_messages_unacknowledged{job="keelson", namespace="claudie"}
        values: 0 9+0x29 10+1x30
    alert_rule_test:
      - { eval_time: 20m, alertname: KeelsonResultsNotStored, exp_alerts: [] }
      - eval_time: 50m
        alertname: KeelsonResultsNotStored
        exp_alerts:
          - exp_labels: { namespace: claudie, severity: warning }
            exp_annotations:
              summary: The manager keeps handing results back to NATS. Check its log and MongoDB.
              runbook_url: docs/alerts.md#keelsonresultsnotstored

  - name: a lost control plane raises one alert, and a wait that a user asked for none
    interval: 1m
    input_series:
      - series: keelson_cluster_wait_age_seconds{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", reason="ControlPlaneLost"}
        values: 0+60x70
      - series: keelson_cluster_wait_age_seconds{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", reason="Paused"}
        values: 9000+60x70
      - series: keelson_cluster_wait_age_seconds{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", reason="DeletionProtected"}
        values: 9000+60x70
      - series: keelson_cluster_wait_age_seconds{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", reason="DnsNotReady"}
        values: 0+60x70
    alert_rule_test:
      - { eval_time: 5m, alertname: KeelsonControlPlaneLost, exp_alerts: [] }
      - eval_time: 6m
        alertname: KeelsonControlPlaneLost
        exp_alerts:
          - exp_labels: { namespace: claudie, manifest: team/prod, cluster: shop-abc1234, severity: critical }
            exp_annotations:
              summary: Cluster shop-abc1234 has lost its control plane.
              runbook_url: docs/alerts.md#keelsoncontrolplanelost
      - { eval_time: 60m, alertname: KeelsonWaitTooLong, exp_alerts: [] }
      - eval_time: 61m
        alertname: KeelsonWaitTooLong
        exp_alerts:
          - exp_labels: { namespace: claudie, manifest: team/prod, cluster: shop-abc1234, reason: DnsNotReady, severity: warning }
            exp_annotations:
              summary: Cluster shop-abc1234 has waited over an hour (DnsNotReady).
              runbook_url: docs/alerts.md#keelsonwaittoolong

  - name: two managers raise one alert for a failing cluster
    interval: 1m
    input_series:
      - series: keelson_cluster_health{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", health="Ready", pod="a"}
        values: 1 stale
      - series: keelson_cluster_health{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", health="Failing", pod="a"}
        values: _ 1+0x20
      - series: keelson_cluster_health{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", health="Failing", pod="b"}
        values: _ 1+0x20
    alert_rule_test:
      - { eval_time: 15m, alertname: KeelsonClusterFailing, exp_alerts: [] }
      - eval_time: 16m
        alertname: KeelsonClusterFailing
        exp_alerts:
          - exp_labels: { namespace: claudie, manifest: team/prod, cluster: shop-abc1234, severity: warning }
            exp_annotations:
              summary: Cluster shop-abc1234 is failing. `keelson status` gives the cause.
              runbook_url: docs/alerts.md#keelsonclusterfailing

  - name: two managers do not double the nodes and Bundles that fail
    interval: 1m
    input_series:
      - series: keelson_cluster_unready_nodes{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", pod="a"}
        values: 0 3+0x20
      - series: keelson_cluster_unready_nodes{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", pod="b"}
        values: 0 3+0x20
      - series: keelson_cluster_failing_bundles{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", pod="a"}
        values: 0 2+0x20
      - series: keelson_cluster_failing_bundles{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234", pod="b"}
        values: 0 2+0x20
    alert_rule_test:
      - { eval_time: 15m, alertname: KeelsonNodesNotReady, exp_alerts: [] }
      - eval_time: 16m
        alertname: KeelsonNodesNotReady
        exp_alerts:
          - exp_labels: { namespace: claudie, manifest: team/prod, cluster: shop-abc1234, severity: warning }
            exp_annotations:
              summary: "Nodes of cluster shop-abc1234 that are not ready: 3."
              runbook_url: docs/alerts.md#keelsonnodesnotready
      - { eval_time: 15m, alertname: KeelsonBundleFailing, exp_alerts: [] }
      - eval_time: 16m
        alertname: KeelsonBundleFailing
        exp_alerts:
          - exp_labels: { namespace: claudie, manifest: team/prod, cluster: shop-abc1234, severity: warning }
            exp_annotations:
              summary: "Bundles that fail on cluster shop-abc1234: 2."
              runbook_url: docs/alerts.md#keelsonbundlefailing

  - name: snapshots stop, and resume
    interval: 1m
    input_series:
      - series: keelson_cluster_snapshot_age_seconds{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234"}
        values: 0+60x159 0+60x5
      - series: keelson_cluster_snapshot_period_seconds{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234"}
        values: 3600+0x165
    alert_rule_test:
      - { eval_time: 150m, alertname: KeelsonSnapshotOld, exp_alerts: [] }
      - eval_time: 151m
        alertname: KeelsonSnapshotOld
        exp_alerts:
          - exp_labels: { namespace: claudie, manifest: team/prod, cluster: shop-abc1234, severity: warning }
            exp_annotations:
              summary: Cluster shop-abc1234 has had no snapshot of etcd for two periods.
              runbook_url: docs/alerts.md#keelsonsnapshotold
      - { eval_time: 160m, alertname: KeelsonSnapshotOld, exp_alerts: [] }

  # The clock starts at 0, and 1210200 s is 14 days and 10 minutes.
  - name: a certificate nears its end, and is renewed
    interval: 1m
    input_series:
      - series: keelson_certificate_expiry_timestamp_seconds{job="keelson", namespace="claudie", service="manager", certificate="service"}
        values: 1210200+0x30 31536000+0x5
      - series: keelson_cluster_certificate_expiry_timestamp_seconds{job="keelson", namespace="claudie", manifest="team/prod", cluster="shop-abc1234"}
        values: 1210200+0x30 31536000+0x5
      - series: keelson_certificate_expiry_timestamp_seconds{job="keelson", namespace="claudie", service="manager", certificate="cluster-ca"}
        values: 1210200+0x36
    alert_rule_test:
      - { eval_time: 25m, alertname: KeelsonCertificateExpiring, exp_alerts: [] }
      - eval_time: 26m
        alertname: KeelsonCertificateExpiring
        exp_alerts:
          - exp_labels: { namespace: claudie, service: manager, certificate: service, severity: warning }
            exp_annotations:
              summary: The certificate of manager has under 14 days left.
              runbook_url: docs/alerts.md#keelsoncertificateexpiring
      - { eval_time: 31m, alertname: KeelsonCertificateExpiring, exp_alerts: [] }
      - eval_time: 26m
        alertname: KeelsonClusterCertificateExpiring
        exp_alerts:
          - exp_labels: { namespace: claudie, manifest: team/prod, cluster: shop-abc1234, severity: warning }
            exp_annotations:
              summary: A certificate of cluster shop-abc1234 has under 14 days left.
              runbook_url: docs/alerts.md#keelsonclustercertificateexpiring
      - { eval_time: 31m, alertname: KeelsonClusterCertificateExpiring, exp_alerts: [] }

  - name: backups were never set up, and then they are
    interval: 1m
    input_series:
      - series: keelson_backup_last_success_timestamp_seconds{job="keelson", namespace="claudie"}
        values: 0+0x59 3600+0x10
      - series: keelson_backup_period_seconds{job="keelson", namespace="claudie"}
        values: 0+0x59 3600+0x10
    alert_rule_test:
      - { eval_time: 29m, alertname: KeelsonBackupMissing, exp_alerts: [] }
      - eval_time: 30m
        alertname: KeelsonBackupMissing
        exp_alerts:
          - exp_labels: { namespace: claudie, severity: warning }
            exp_annotations:
              summary: Keelson's own state has no backup. `keelson backup list` says why.
              runbook_url: docs/alerts.md#keelsonbackupmissing
      - { eval_time: 59m, alertname: KeelsonBackupOld, exp_alerts: [] }
      - { eval_time: 60m, alertname: KeelsonBackupMissing, exp_alerts: [] }

  - name: the first backup never succeeds
    interval: 1m
    input_series:
      - series: keelson_backup_last_success_timestamp_seconds{job="keelson", namespace="claudie"}
        values: 0+0x200
      - series: keelson_backup_period_seconds{job="keelson", namespace="claudie"}
        values: 3600+0x200
    alert_rule_test:
      - eval_time: 200m
        alertname: KeelsonBackupMissing
        exp_alerts:
          - exp_labels: { namespace: claudie, severity: warning }
            exp_annotations:
              summary: Keelson's own state has no backup. `keelson backup list` says why.
              runbook_url: docs/alerts.md#keelsonbackupmissing
      - { eval_time: 200m, alertname: KeelsonBackupOld, exp_alerts: [] }

  # The backup is of minute 1, so two periods have passed at minute 122.
  - name: backups stop and resume, beside a replica that cannot read the bucket
    interval: 1m
    input_series:
      - series: keelson_backup_last_success_timestamp_seconds{job="keelson", namespace="claudie", pod="a"}
        values: 60+0x159 9600+0x5
      - series: keelson_backup_last_success_timestamp_seconds{job="keelson", namespace="claudie", pod="b"}
        values: 0+0x165
      - series: keelson_backup_period_seconds{job="keelson", namespace="claudie", pod="a"}
        values: 3600+0x165
      - series: keelson_backup_period_seconds{job="keelson", namespace="claudie", pod="b"}
        values: 3600+0x165
    alert_rule_test:
      - { eval_time: 151m, alertname: KeelsonBackupOld, exp_alerts: [] }
      - eval_time: 152m
        alertname: KeelsonBackupOld
        exp_alerts:
          - exp_labels: { namespace: claudie, severity: warning }
            exp_annotations:
              summary: The last backup of Keelson's own state is over two periods old. `keelson backup list` says why.
              runbook_url: docs/alerts.md#keelsonbackupold
      - { eval_time: 152m, alertname: KeelsonBackupMissing, exp_alerts: [] }
      - { eval_time: 160m, alertname: KeelsonBackupOld, exp_alerts: [] }
