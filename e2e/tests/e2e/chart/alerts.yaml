# Cases for `promtool test rules`. Each has series that must fire beside series that must not.
rule_files: [rules.json]
tests:
  - name: leaders
    interval: 1m
    input_series:
      # A leader and a follower.
      - {series: 'up{job="ocm-clusterrole", instance="a"}', values: 1+0x20}
      - {series: 'leader_election_master_status{job="ocm-clusterrole", instance="a"}', values: 0+0x20}
      - {series: 'leader_election_master_status{job="ocm-clusterrole", instance="b"}', values: 1+0x20}
      # Standing by for upstream.
      - {series: 'up{job="ocm-addon-lifecycle"}', values: 1+0x20}
      - {series: 'leader_election_master_status{job="ocm-addon-lifecycle"}', values: 0+0x20}
      - {series: 'ocm_standby{job="ocm-addon-lifecycle"}', values: 1+0x20}
      # A short handover.
      - {series: 'up{job="ocm-status-addon"}', values: 1+0x20}
      - {series: 'leader_election_master_status{job="ocm-status-addon"}', values: 1+0x7 0 0 0 1+0x9}
      # Somebody else's.
      - {series: 'up{job="ocm-other"}', values: 0+0x20}
      # Running but not leading, and not answering.
      - {series: 'up{job="ocm-template-addon"}', values: 1+0x20}
      - {series: 'leader_election_master_status{job="ocm-template-addon"}', values: 0+0x20}
      - {series: 'ocm_standby{job="ocm-template-addon"}', values: 0+0x20}
      - {series: 'up{job="ocm-clusterset"}', values: 0+0x20}
    alert_rule_test:
      - alertname: OcmControllerNoLeader
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: ocm-clusterset}
            exp_annotations: {summary: "No replica of ocm-clusterset leads, so its job is not done."}
          - exp_labels: {severity: critical, job: ocm-template-addon}
            exp_annotations: {summary: "No replica of ocm-template-addon leads, so its job is not done."}
      - alertname: OcmControllerAbsent
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: ocm-addon-strategy}
            exp_annotations: {summary: Prometheus finds no pod of ocm-addon-strategy.}

  - name: writes
    interval: 1m
    input_series:
      - {series: 'ocm_writes_total{job="j", resource="rolebindings", result="error"}', values: 0+1x20}
      - {series: 'ocm_writes_total{job="j", resource="manifestworks", result="error"}', values: 0+50x5 250+0x14}
      - {series: 'ocm_writes_total{job="j", resource="managedclusteraddons", result="stale"}', values: 0+9x20}
    alert_rule_test:
      - alertname: OcmControllerWritesFailing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, job: j, resource: rolebindings}
            exp_annotations: {summary: Writes of rolebindings by j keep failing.}

  - name: rollouts
    interval: 1m
    input_series:
      # The leader changes on the way.
      - {series: 'ocm_rollout_clusters{addon="paused", stage="waiting"}', values: 9+0x40}
      - {series: 'ocm_addon_restraints{addon="paused", reason="Paused"}', values: 1+0x40}
      - {series: 'ocm_addon_restraints{addon="stuck", reason="Paused"}', values: 0+0x40}
      - {series: 'ocm_rollout_clusters{addon="stuck", instance="a", stage="waiting"}', values: 7+0x20}
      - {series: 'ocm_rollout_clusters{addon="stuck", instance="a", stage="done"}', values: 1+0x20}
      - {series: 'ocm_rollout_clusters{addon="stuck", instance="b", stage="waiting"}', values: _x20 7+0x20}
      - {series: 'ocm_rollout_clusters{addon="stuck", instance="b", stage="timed_out"}', values: _x20 2+0x20}
      - {series: 'ocm_rollout_clusters{addon="stuck", instance="b", stage="done"}', values: _x20 1+0x20}
      - {series: 'ocm_rollout_clusters{addon="slow", stage="waiting"}', values: 9+0x20 8+0x20}
      - {series: 'ocm_rollout_clusters{addon="slow", stage="done"}', values: 1+0x20 2+0x20}
      - {series: 'ocm_rollout_clusters{addon="finished", stage="waiting"}', values: 0+0x40}
      - {series: 'ocm_rollout_clusters{addon="finished", stage="done"}', values: 10+0x40}
    alert_rule_test:
      - alertname: OcmAddonRolloutStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: {severity: warning, addon: stuck}
            exp_annotations: {summary: The rollout of stuck has stopped with 9 clusters to go.}

  - name: agents
    interval: 1m
    input_series:
      - {series: 'ocm_addon_clusters{addon="ill", state="unavailable"}', values: 2+0x20}
      - {series: 'ocm_addon_clusters{addon="ill", state="failed"}', values: 1+0x20}
      - {series: 'ocm_addon_clusters{addon="restarted", state="unavailable"}', values: 0+0x15 5+0x5}
      - {series: 'ocm_addon_clusters{addon="offline", state="unknown"}', values: 5+0x20}
    alert_rule_test:
      - alertname: OcmAddonAgentsUnavailable
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, addon: ill}
            exp_annotations: {summary: ill is unavailable or has failed on 3 clusters.}

  - name: uninstalls
    interval: 1m
    input_series:
      - {series: 'ocm_addon_oldest_deletion_seconds{addon="hooked"}', values: 0+60x40}
      - {series: 'ocm_addon_oldest_deletion_seconds{addon="busy"}', values: 90+0x40}
      - {series: 'ocm_uninstalls_held{addon="orphaned"}', values: 4+0x40}
      - {series: 'ocm_uninstalls_held{addon="busy"}', values: 0+0x38 3+0x2}
    alert_rule_test:
      - alertname: OcmAddonDeletionStuck
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, addon: hooked}
            exp_annotations: {summary: An uninstall of hooked has not finished in half an hour.}
      - alertname: OcmAddonUninstallsHeld
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, addon: orphaned}
            exp_annotations: {summary: 4 uninstalls of orphaned are held back.}
