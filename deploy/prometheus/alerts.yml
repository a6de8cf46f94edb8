groups:
  - name: nextrank
    rules:
      - alert: NextrankDown
        expr: up{job="nextrank"} == 0 or absent(up{job="nextrank"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: A replica cannot be scraped. It is down, or it refuses Prometheus's key.

      - alert: NextrankStalled
        expr: nextrank_stalled_seconds > 30
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.backend }} is stuck on {{ $labels.instance }}. Restart that replica."

      - alert: NextrankErrors
        expr: |
          sum by (backend) (rate(nextrank_requests_total{status=~"5.."}[5m]))
            / sum by (backend) (rate(nextrank_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "Over 1% of requests to {{ $labels.backend }} fail. The log has their codes."

      - alert: NextrankOverloaded
        expr: |
          sum by (backend) (rate(nextrank_requests_total{status="429"}[5m]))
            / sum by (backend) (rate(nextrank_requests_total[5m])) > 0.01
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} refuses over 1% of requests. Add workers or replicas."

      # Language-model and hosted backends take seconds; give each a rule with its own budget.
      - alert: NextrankSlow
        expr: |
          histogram_quantile(0.99, sum by (backend, le) (rate(nextrank_request_duration_seconds_bucket{
            backend=~"fusion|semantic|lexical|sasrec|dcnv2|lightgcn|popularity"}[5m]))) > 0.25
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The p99 of {{ $labels.backend }} is over 250 ms."

      # A new user has no history, which is no failure.
      - alert: NextrankFallingBack
        expr: |
          sum by (backend) (rate(nextrank_fallbacks_total{reason!="no_history"}[5m]))
            / sum by (backend) (rate(nextrank_requests_total[5m])) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "A fallback answers over 5% of requests to {{ $labels.backend }}."

      - alert: NextrankBreakerOpen
        expr: max by (backend) (nextrank_breaker_open) == 1
        for: 2m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} keeps failing and is not being called."

      - alert: NextrankUnknownItems
        expr: |
          sum by (backend) (rate(nextrank_unknown_items_total{role="candidate"}[15m]))
            / sum by (backend) (rate(nextrank_items_total{role="candidate"}[15m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} cannot score over 20% of candidates. Update the catalog or retrain."

      - alert: NextrankSpending
        expr: sum(increase(nextrank_cost_usd_total[1h])) > 10
        labels: { severity: warning }
        annotations:
          summary: Paid backends cost over $10 in the last hour.

      - alert: NextrankAtLimit
        expr: sum by (limit) (rate(nextrank_limit_refusals_total{limit=~"held_bytes|connections"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "Callers are refused at the limit on {{ $labels.limit }}. Add replicas, or find the flood."

      - alert: NextrankOversizedReplies
        expr: sum by (backend) (increase(nextrank_oversized_replies_total[15m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} sends replies over max_reply_bytes."

      - alert: NextrankShadowFailing
        expr: |
          sum by (backend) (rate(nextrank_shadows_total{result="failed"}[15m]))
            / sum by (backend) (rate(nextrank_shadows_total{result=~"failed|ranked"}[15m])) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "Over 20% of the shadow rankings of {{ $labels.backend }} fail. No caller is affected."

  - name: nextrank-live-state
    rules:
      - alert: NextrankStoreDown
        expr: nextrank_store_down == 1
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.instance }} cannot use its store. It ranks without it, and refuses writes."

      - alert: NextrankStoreWentBack
        expr: increase(nextrank_store_rebuilds_total{reason=~"rewound|replaced"}[15m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "The store of {{ $labels.instance }} went back in time, so recent writes may be gone."

      - alert: NextrankStoreTooSmall
        expr: sum(increase(nextrank_records_trimmed_total{reason="room"}[1h])) > 0
        labels: { severity: warning }
        annotations:
          summary: "The store is nearly full, so events and rankings are removed before their time."

      - alert: NextrankErasurePending
        expr: nextrank_erasure_pending == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "An erased user's bytes are still in the store. Is another program reading it?"

      - alert: NextrankJournalLag
        expr: nextrank_journal_lag_seconds > 10
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.instance }} is over 10 s behind the events."

      - alert: NextrankLogDropping
        expr: sum(rate(nextrank_rankings_logged_total{result="dropped"}[5m])) > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Rankings are missing from the log, and so from training and experiments.

  - name: nextrank-staleness
    rules:
      - alert: NextrankModelOld
        expr: time() - min by (backend) (nextrank_trained_at_seconds) > 7 * 86400
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} was trained over a week ago. Is the gate refusing every night?"

      - alert: NextrankRetrainFailing
        expr: max by (outcome) (nextrank_retrain_last_outcome{outcome=~"refused|failed|killed"}) == 1
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "The last retrain ended as {{ $labels.outcome }}, and the old bundle still serves. GET /retrains says why."

      - alert: NextrankNewItems
        expr: |
          sum by (backend) (rate(nextrank_sampled_new_total{kind="item"}[1h]))
            / sum by (backend) (rate(nextrank_sampled_total{kind="item"}[1h]))
            - max by (backend) (nextrank_training_new_item_ratio) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} meets far more new items than it did in training. Retrain."

      # A shop's usual share of strangers is its own, so this compares with yesterday.
      - alert: NextrankNewUsers
        expr: |
          sum by (backend) (rate(nextrank_sampled_new_total{kind="user"}[1h]))
            / sum by (backend) (rate(nextrank_sampled_total{kind="user"}[1h]))
            - sum by (backend) (rate(nextrank_sampled_new_total{kind="user"}[1h] offset 1d))
            / sum by (backend) (rate(nextrank_sampled_total{kind="user"}[1h] offset 1d)) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.backend }} knows far fewer histories than yesterday. Have the ids changed?"

      - alert: NextrankMissingAttribute
        expr: |
          sum by (backend, attribute) (rate(nextrank_sampled_missing_attributes_total[1h]))
            / on (backend) group_left sum by (backend) (rate(nextrank_sampled_total{kind="item"}[1h]))
            - max by (backend, attribute) (nextrank_training_missing_attribute_ratio) > 0.2
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.attribute }} is missing far more often than when {{ $labels.backend }} was trained."
