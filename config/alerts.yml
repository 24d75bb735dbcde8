# Prometheus alert rules for one deployment, scraped at least every 30 s. Each has an entry in docs/runbook.md.
# `critical` means that buyers cannot order or pay; `warning` can wait until the peak is over.
groups:
  - name: doorbuster
    interval: 15s
    rules:
      - alert: DoorbusterAbsent
        expr: absent(doorbuster_build_info)
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No replica is being scraped.
          runbook: docs/runbook.md#doorbusterabsent

      # Matches targets by their past metrics, so that the job can have any name.
      - alert: DoorbusterReplicaDown
        expr: up == 0 and on (job, instance) last_over_time(doorbuster_build_info[6h])
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not responding."
          runbook: docs/runbook.md#doorbusterreplicadown

      - alert: DoorbusterStoreDown
        expr: count by (store) (doorbuster_store_up{store=~"redis.*|mysql|mysql_writes"} == 0)
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.store }} is unavailable to {{ $value }} replica(s)."
          runbook: docs/runbook.md#doorbusterstoredown

      - alert: DoorbusterDependencyDown
        expr: count by (store) (doorbuster_store_up{store!~"redis.*|mysql|mysql_writes"} == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.store }} is unavailable to {{ $value }} replica(s)."
          runbook: docs/runbook.md#doorbusterdependencydown

      # Excludes cached rejections, so that a high volume of sold-out responses does not mask the error rate.
      - alert: DoorbusterPurchasesUnavailable
        expr: |
          sum(rate(doorbuster_purchases_total{outcome="unavailable"}[2m]))
            > 0.01 * sum(rate(doorbuster_purchases_total{outcome=~"created|queued|replayed|unavailable"}[2m]))
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of the purchases that need Redis or MySQL return 503.
          runbook: docs/runbook.md#doorbusterpurchasesunavailable

      - alert: DoorbusterPurchasesSlow
        expr: histogram_quantile(0.99, sum by (le) (rate(doorbuster_purchase_duration_seconds_bucket[2m]))) > 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The p99 purchase latency exceeds 1 s.
          runbook: docs/runbook.md#doorbusterpurchasesslow

      - alert: DoorbusterBacklogOld
        expr: max(doorbuster_backlog_age_seconds) > 10
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: "Queued orders have waited {{ $value | humanizeDuration }} for MySQL."
          runbook: docs/runbook.md#doorbusterbacklogold

      # Only a sale writer reports a backlog, so its absence needs a separate rule.
      - alert: DoorbusterNoKeeper
        expr: |
          sum(rate(doorbuster_purchases_total{outcome=~"queued|unavailable"}[5m])) > 0
            and sum(doorbuster_sales_kept) == 0
        for: 30s
        labels: {severity: critical}
        annotations:
          summary: Buyers are ordering, and no sale has a sale writer.
          runbook: docs/runbook.md#doorbusternokeeper

      - alert: DoorbusterSaleRebuilt
        expr: sum by (cause) (increase(doorbuster_rebuilds_total{cause!="new"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A sale was rebuilt in Redis: {{ $labels.cause }}."
          runbook: docs/runbook.md#doorbustersalerebuilt

      - alert: DoorbusterOrdersFailed
        expr: sum(increase(doorbuster_orders_failed_total[10m])) > 10
        labels: {severity: warning}
        annotations:
          summary: MySQL rejected over ten queued orders in ten minutes.
          runbook: docs/runbook.md#doorbusterordersfailed

      - alert: DoorbusterExpiryLate
        expr: histogram_quantile(0.99, sum by (le) (rate(doorbuster_expiry_lag_seconds_bucket[2m]))) > 15
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Unpaid orders hold their units over 15 s past their deadline.
          runbook: docs/runbook.md#doorbusterexpirylate

      - alert: DoorbusterRefundDue
        expr: sum(increase(doorbuster_payments_total{outcome="refund_due"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: A payment was not applied to its order and must be refunded.
          runbook: docs/runbook.md#doorbusterrefunddue

      - alert: DoorbusterWebhooksLate
        expr: max(doorbuster_webhook_lag_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "A webhook event has waited {{ $value | humanizeDuration }} for delivery."
          runbook: docs/runbook.md#doorbusterwebhookslate

      - alert: DoorbusterWebhookReceiverDisabled
        expr: max(doorbuster_webhook_receivers_disabled) > 0
        labels: {severity: warning}
        annotations:
          summary: A webhook receiver responded 410 and gets no events until a replay.
          runbook: docs/runbook.md#doorbusterwebhookreceiverdisabled

      - alert: DoorbusterWorkerFailing
        expr: sum by (worker) (rate(doorbuster_worker_failures_total[2m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.worker }} background task is failing repeatedly."
          runbook: docs/runbook.md#doorbusterworkerfailing

      - alert: DoorbusterBoundPassed
        expr: sum by (bound) (rate(doorbuster_bounds_passed_total[2m])) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "The capacity limit {{ $labels.bound }} is being reached repeatedly."
          runbook: docs/runbook.md#doorbusterboundpassed

      - alert: DoorbusterCacheResetting
        expr: increase(doorbuster_cache_resets_total[5m]) > 10
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is repeatedly losing its Redis subscription."
          runbook: docs/runbook.md#doorbustercacheresetting
