# A Prometheus rule file. It expects each controller's `job` to be the name of its binary.
# docs/monitoring.md says what to do about each alert.
groups:
  - name: ocm-controllers
    rules:
      - alert: OcmControllerNoLeader
        expr: |
          group by (job) (up{job=~"ocm-(clusterrole|clusterset|addon-lifecycle|template-addon|status-addon|addon-strategy)"})
            unless on (job) (leader_election_master_status == 1)
            unless on (job) (ocm_standby == 1)
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: No replica of {{ $labels.job }} leads, so its job is not done.

      - alert: OcmControllerWritesFailing
        # A failed write is retried at least once a minute.
        expr: sum by (job, resource) (increase(ocm_writes_total{result="error"}[5m])) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Writes of {{ $labels.resource }} by {{ $labels.job }} keep failing.

      - alert: OcmAddonRolloutStalled
        expr: |
          sum by (addon) (max by (addon, stage) (ocm_rollout_clusters{stage!="done"})) > 0
            unless on (addon) changes(ocm_rollout_clusters{stage="done"}[5m]) > 0
            unless on (addon) ocm_addon_restraints{reason="Paused"} == 1
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: The rollout of {{ $labels.addon }} has stopped with {{ $value }} clusters to go.

      - alert: OcmAddonAgentsUnavailable
        expr: sum by (addon) (max by (addon, state) (ocm_addon_clusters{state=~"unavailable|failed"})) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.addon }} is unavailable or has failed on {{ $value }} clusters."

      - alert: OcmAddonDeletionStuck
        expr: max by (addon) (ocm_addon_oldest_deletion_seconds) > 1800
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: An uninstall of {{ $labels.addon }} has not finished in half an hour.

      - alert: OcmAddonUninstallsHeld
        expr: max by (addon) (ocm_uninstalls_held) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $value }} uninstalls of {{ $labels.addon }} are held back."
