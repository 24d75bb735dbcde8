# For `promtool test rules`: each alert is quiet in a healthy first stretch, and fires after it. Samples are a minute apart.
rule_files: [../../../config/alerts.yml]
evaluation_interval: 15s
tests:
  - name: the last replica goes
    interval: 1m
    input_series:
      - {series: 'doorbuster_build_info{instance="a"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: DoorbusterAbsent, eval_time: 5m}
      - alertname: DoorbusterAbsent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No replica is being scraped."
              runbook: docs/runbook.md#doorbusterabsent

  - name: a replica stops answering, and another job's target is not ours
    interval: 1m
    input_series:
      - {series: 'doorbuster_build_info{job="shop", instance="a"}', values: 1x5 stale}
      - {series: 'up{job="shop", instance="a"}', values: 1x5 0x10}
      - {series: 'up{job="node", instance="b"}', values: 0x15}
    alert_rule_test:
      - {alertname: DoorbusterReplicaDown, eval_time: 7m}
      - alertname: DoorbusterReplicaDown
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, job: shop, instance: a}
            exp_annotations:
              summary: "a is not responding."
              runbook: docs/runbook.md#doorbusterreplicadown

  - name: Redis goes and MySQL stays
    interval: 1m
    input_series:
      - {series: 'doorbuster_store_up{store="redis", instance="a"}', values: 1x5 0x5}
      - {series: 'doorbuster_store_up{store="redis", instance="b"}', values: 1x5 0x5}
      - {series: 'doorbuster_store_up{store="mysql", instance="a"}', values: 1x11}
      - {series: 'doorbuster_store_up{store="mysql_binlog", instance="a"}', values: 0x11}
    alert_rule_test:
      - {alertname: DoorbusterStoreDown, eval_time: 6m}
      - alertname: DoorbusterStoreDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, store: redis}
            exp_annotations:
              summary: "redis is unavailable to 2 replica(s)."
              runbook: docs/runbook.md#doorbusterstoredown

  - name: the shop's keys cannot be fetched
    interval: 1m
    input_series:
      - {series: 'doorbuster_store_up{store="jwks", instance="a"}', values: 1 0x10}
      - {series: 'doorbuster_store_up{store="redis", instance="a"}', values: 0x11}
    alert_rule_test:
      - {alertname: DoorbusterDependencyDown, eval_time: 5m}
      - alertname: DoorbusterDependencyDown
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, store: jwks}
            exp_annotations:
              summary: "jwks is unavailable to 1 replica(s)."
              runbook: docs/runbook.md#doorbusterdependencydown

  - name: failures rise from 0.5% to 10%, under a flood of sold-out answers
    interval: 1m
    input_series:
      - {series: 'doorbuster_purchases_total{outcome="created"}', values: 0+1000x12}
      - {series: 'doorbuster_purchases_total{outcome="sold_out"}', values: 0+1000000x12}
      - {series: 'doorbuster_purchases_total{outcome="unavailable"}', values: 0+5x5 125+100x6}
    alert_rule_test:
      - {alertname: DoorbusterPurchasesUnavailable, eval_time: 5m}
      - alertname: DoorbusterPurchasesUnavailable
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Over 1% of the purchases that need Redis or MySQL return 503."
              runbook: docs/runbook.md#doorbusterpurchasesunavailable

  - name: a tenth of the purchases turn slow
    interval: 1m
    input_series:
      - {series: 'doorbuster_purchase_duration_seconds_bucket{le="1.0"}', values: 0+100x5 590+90x6}
      - {series: 'doorbuster_purchase_duration_seconds_bucket{le="2.5"}', values: 0+100x12}
      - {series: 'doorbuster_purchase_duration_seconds_bucket{le="+Inf"}', values: 0+100x12}
    alert_rule_test:
      - {alertname: DoorbusterPurchasesSlow, eval_time: 5m}
      - alertname: DoorbusterPurchasesSlow
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "The p99 purchase latency exceeds 1 s."
              runbook: docs/runbook.md#doorbusterpurchasesslow

  - name: one keeper falls behind
    interval: 1m
    input_series:
      - {series: 'doorbuster_backlog_age_seconds{instance="a"}', values: 2x5 45x5}
      - {series: 'doorbuster_backlog_age_seconds{instance="b"}', values: 0x11}
    alert_rule_test:
      - {alertname: DoorbusterBacklogOld, eval_time: 5m}
      - alertname: DoorbusterBacklogOld
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Queued orders have waited 45s for MySQL."
              runbook: docs/runbook.md#doorbusterbacklogold

  - name: the workers go while buyers order
    interval: 1m
    input_series:
      - {series: 'doorbuster_purchases_total{outcome="queued"}', values: 0+100x11}
      - {series: 'doorbuster_sales_kept{instance="api"}', values: 0x11}
      - {series: 'doorbuster_sales_kept{instance="worker"}', values: 1x5 stale}
    alert_rule_test:
      - {alertname: DoorbusterNoKeeper, eval_time: 5m}
      - alertname: DoorbusterNoKeeper
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "Buyers are ordering, and no sale has a sale writer."
              runbook: docs/runbook.md#doorbusternokeeper

  - name: new sales are loaded, and then one is repaired
    interval: 1m
    input_series:
      - {series: 'doorbuster_rebuilds_total{cause="new"}', values: 0+1x11}
      - {series: 'doorbuster_rebuilds_total{cause="broken_link"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: DoorbusterSaleRebuilt, eval_time: 5m}
      - alertname: DoorbusterSaleRebuilt
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning, cause: broken_link}
            exp_annotations:
              summary: "A sale was rebuilt in Redis: broken_link."
              runbook: docs/runbook.md#doorbustersalerebuilt

  - name: a few orders fail, and then many
    interval: 1m
    input_series:
      - {series: 'doorbuster_orders_failed_total', values: 0+1x5 50x5}
    alert_rule_test:
      - {alertname: DoorbusterOrdersFailed, eval_time: 5m}
      - alertname: DoorbusterOrdersFailed
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "MySQL rejected over ten queued orders in ten minutes."
              runbook: docs/runbook.md#doorbusterordersfailed

  - name: expiry falls behind
    interval: 1m
    input_series:
      - {series: 'doorbuster_expiry_lag_seconds_bucket{le="15.0"}', values: 0+100x5 500x6}
      - {series: 'doorbuster_expiry_lag_seconds_bucket{le="60.0"}', values: 0+100x12}
      - {series: 'doorbuster_expiry_lag_seconds_bucket{le="+Inf"}', values: 0+100x12}
    alert_rule_test:
      - {alertname: DoorbusterExpiryLate, eval_time: 5m}
      - alertname: DoorbusterExpiryLate
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Unpaid orders hold their units over 15 s past their deadline."
              runbook: docs/runbook.md#doorbusterexpirylate

  - name: one payment of many comes too late
    interval: 1m
    input_series:
      - {series: 'doorbuster_payments_total{outcome="applied"}', values: 0+100x11}
      - {series: 'doorbuster_payments_total{outcome="refund_due"}', values: 0x5 1x5}
    alert_rule_test:
      - {alertname: DoorbusterRefundDue, eval_time: 5m}
      - alertname: DoorbusterRefundDue
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A payment was not applied to its order and must be refunded."
              runbook: docs/runbook.md#doorbusterrefunddue

  - name: a receiver stays down
    interval: 1m
    input_series:
      - {series: 'doorbuster_webhook_lag_seconds', values: 0+60x11}
    alert_rule_test:
      - {alertname: DoorbusterWebhooksLate, eval_time: 5m}
      - alertname: DoorbusterWebhooksLate
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "A webhook event has waited 8m 0s for delivery."
              runbook: docs/runbook.md#doorbusterwebhookslate

  - name: a receiver responds 410
    interval: 1m
    input_series:
      - {series: 'doorbuster_webhook_receivers_disabled', values: 0 0 1 1}
    alert_rule_test:
      - {alertname: DoorbusterWebhookReceiverDisabled, eval_time: 1m}
      - alertname: DoorbusterWebhookReceiverDisabled
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: A webhook receiver responded 410 and gets no events until a replay.
              runbook: docs/runbook.md#doorbusterwebhookreceiverdisabled

  - name: one loop fails once and another for good
    interval: 1m
    input_series:
      - {series: 'doorbuster_worker_failures_total{worker="keeper"}', values: 0 1x11}
      - {series: 'doorbuster_worker_failures_total{worker="expiry"}', values: 0+10x12}
    alert_rule_test:
      - {alertname: DoorbusterWorkerFailing, eval_time: 5m}
      - alertname: DoorbusterWorkerFailing
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, worker: expiry}
            exp_annotations:
              summary: "The expiry background task is failing repeatedly."
              runbook: docs/runbook.md#doorbusterworkerfailing

  - name: a burst passes, and then overload stays
    interval: 1m
    input_series:
      - {series: 'doorbuster_bounds_passed_total{bound="backlog"}', values: 0 9x4 20+10x6}
    alert_rule_test:
      - {alertname: DoorbusterBoundPassed, eval_time: 5m}
      - alertname: DoorbusterBoundPassed
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, bound: backlog}
            exp_annotations:
              summary: "The capacity limit backlog is being reached repeatedly."
              runbook: docs/runbook.md#doorbusterboundpassed

  - name: one reconnect, and then many
    interval: 1m
    input_series:
      - {series: 'doorbuster_cache_resets_total{instance="a"}', values: 0 1x4 20+20x6}
    alert_rule_test:
      - {alertname: DoorbusterCacheResetting, eval_time: 5m}
      - alertname: DoorbusterCacheResetting
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations:
              summary: "a is repeatedly losing its Redis subscription."
              runbook: docs/runbook.md#doorbustercacheresetting
