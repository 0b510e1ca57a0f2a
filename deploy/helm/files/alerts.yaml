groups:
  - name: tallyworks
    rules:
      # The other rules say nothing of a service that is not there.
      - alert: TallyworksServiceGone
        expr: >-
          group by (namespace, container) (max_over_time(tallyworks_postgres_up[1d]))
          unless group by (namespace, container) (tallyworks_postgres_up)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No replica of {{ $labels.container }} answers. Look at its pods."
      - alert: TallyworksPostgresOutOfReach
        expr: min by (namespace, container) (tallyworks_postgres_up) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.container }} cannot reach PostgreSQL. Work waits, and no model call starts."
      - alert: TallyworksNatsOutOfReach
        expr: min by (namespace, container) (tallyworks_nats_up) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} cannot reach NATS. Progress, stops and webhooks are late."
      - alert: TallyworksOutboxStuck
        expr: max by (namespace, container) (tallyworks_outbox_lag_seconds) > 120
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.container }} has events that NATS does not take. Check JetStream's disk."
      - alert: TallyworksJobsQueued
        expr: min by (namespace) (tallyworks_jobs_queued) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Jobs have been waiting for a worker. Add execution replicas.
      - alert: TallyworksCallsEstimated
        expr: max by (namespace, provider) (increase(tallyworks_ledger_estimated_calls_total[30m])) > 10
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.provider }} end without counts, so the ledger may differ from its bill."
      - alert: TallyworksProjectOutOfBudget
        expr: max by (namespace) (tallyworks_projects_out_of_budget) > 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: A project's budget refuses calls. `tallyworks budget list` shows which.
