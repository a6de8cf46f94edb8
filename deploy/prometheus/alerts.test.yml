# promtool test rules deploy/prometheus/alerts.test.yml
rule_files: [alerts.yml]
evaluation_interval: 5m

tests:
  - name: a healthy service fires nothing, even with new users, bad requests and a slow vendor
    interval: 1m
    input_series:
      - { series: 'up{job="nextrank", instance="a"}', values: 1x30 }
      - { series: 'nextrank_stalled_seconds{backend="fusion"}', values: 2x30 }
      - { series: 'nextrank_breaker_open{backend="jev"}', values: 0x28 1 1 }
      - { series: 'nextrank_requests_total{backend="fusion", status="200"}', values: 0+1000x30 }
      - { series: 'nextrank_requests_total{backend="fusion", status="422"}', values: 0+100x30 }
      - { series: 'nextrank_requests_total{backend="fusion", status="429"}', values: 0+1x30 }
      - { series: 'nextrank_requests_total{backend="fusion", status="504"}', values: 0+1x30 }
      - { series: 'nextrank_fallbacks_total{backend="fusion", reason="no_history"}', values: 0+300x30 }
      - { series: 'nextrank_request_duration_seconds_bucket{backend="jev", le="1"}', values: 0+10x30 }
      - { series: 'nextrank_request_duration_seconds_bucket{backend="jev", le="+Inf"}', values: 0+10x30 }
      - { series: 'nextrank_items_total{backend="fusion", role="candidate"}', values: 0+1000x30 }
      - { series: 'nextrank_unknown_items_total{backend="fusion", role="candidate"}', values: 0+50x30 }
      - { series: 'nextrank_cost_usd_total{backend="jev"}', values: 0+0.01x30 }
      - { series: 'nextrank_limit_refusals_total{limit="body"}', values: 0+1x30 }
      - { series: 'nextrank_shadows_total{backend="jev", result="ranked"}', values: 0+10x30 }
      - { series: 'nextrank_shadows_total{backend="jev", result="dropped"}', values: 0+90x30 }
      - { series: 'nextrank_shadows_total{backend="jev", result="failed"}', values: 0+1x30 }
      - { series: 'nextrank_store_down', values: 0x29 1 }
      - { series: 'nextrank_store_rebuilds_total{reason="failed_over"}', values: 0x25 1x4 }
      - { series: 'nextrank_records_trimmed_total{reason="limit"}', values: 0+9x30 }
      - { series: 'nextrank_journal_lag_seconds', values: 0.2x30 }
      - { series: 'nextrank_rankings_logged_total{result="logged"}', values: 0+1000x30 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 30m, exp_samples: [] }

  - name: a service with no target at all is down
    interval: 1m
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 5m
        exp_samples: [{ labels: '{alertname="NextrankDown"}', value: 1 }]

  - name: each fault fires its own alert, for the backend that has it
    interval: 1m
    input_series:
      - { series: 'up{job="nextrank", instance="a"}', values: 0x30 }
      - { series: 'nextrank_stalled_seconds{backend="pointwise"}', values: 0+60x30 }
      - { series: 'nextrank_breaker_open{backend="decisions"}', values: 1x30 }
      - { series: 'nextrank_requests_total{backend="listwise", status="200"}', values: 0+100x30 }
      - { series: 'nextrank_requests_total{backend="listwise", status="502"}', values: 0+2x30 }
      - { series: 'nextrank_requests_total{backend="semantic", status="200"}', values: 0+100x30 }
      - { series: 'nextrank_requests_total{backend="semantic", status="429"}', values: 0+2x30 }
      - { series: 'nextrank_requests_total{backend="jev", status="200"}', values: 0+100x30 }
      - { series: 'nextrank_fallbacks_total{backend="jev", reason="deadline"}', values: 0+6x30 }
      - { series: 'nextrank_request_duration_seconds_bucket{backend="fusion", le="0.25"}', values: 0+97x30 }
      - { series: 'nextrank_request_duration_seconds_bucket{backend="fusion", le="0.5"}', values: 0+100x30 }
      - { series: 'nextrank_request_duration_seconds_bucket{backend="fusion", le="+Inf"}', values: 0+100x30 }
      - { series: 'nextrank_items_total{backend="sasrec", role="candidate"}', values: 0+100x30 }
      - { series: 'nextrank_unknown_items_total{backend="sasrec", role="candidate"}', values: 0+25x30 }
      - { series: 'nextrank_cost_usd_total{backend="jev"}', values: 0+1x30 }
      - { series: 'nextrank_limit_refusals_total{limit="connections"}', values: 0+1x30 }
      - { series: 'nextrank_oversized_replies_total{backend="gpt"}', values: 0x25 1x4 }
      - { series: 'nextrank_shadows_total{backend="gpt", result="failed"}', values: 0+1x30 }
      - { series: 'nextrank_store_down', values: 1x30 }
      - { series: 'nextrank_store_rebuilds_total{reason="rewound"}', values: 0x25 1x4 }
      - { series: 'nextrank_records_trimmed_total{reason="room"}', values: 0+9x30 }
      - { series: 'nextrank_erasure_pending', values: 1x30 }
      - { series: 'nextrank_journal_lag_seconds', values: 0+60x30 }
      - { series: 'nextrank_rankings_logged_total{result="dropped"}', values: 0+1x30 }
    promql_expr_test:
      - expr: count by (alertname, backend) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="NextrankDown"}', value: 1 }
          - { labels: '{alertname="NextrankStalled", backend="pointwise"}', value: 1 }
          - { labels: '{alertname="NextrankErrors", backend="listwise"}', value: 1 }
          - { labels: '{alertname="NextrankOverloaded", backend="semantic"}', value: 1 }
          - { labels: '{alertname="NextrankSlow", backend="fusion"}', value: 1 }
          - { labels: '{alertname="NextrankFallingBack", backend="jev"}', value: 1 }
          - { labels: '{alertname="NextrankBreakerOpen", backend="decisions"}', value: 1 }
          - { labels: '{alertname="NextrankUnknownItems", backend="sasrec"}', value: 1 }
          - { labels: '{alertname="NextrankSpending"}', value: 1 }
          - { labels: '{alertname="NextrankAtLimit"}', value: 1 }
          - { labels: '{alertname="NextrankOversizedReplies", backend="gpt"}', value: 1 }
          - { labels: '{alertname="NextrankShadowFailing", backend="gpt"}', value: 1 }
          - { labels: '{alertname="NextrankStoreDown"}', value: 1 }
          - { labels: '{alertname="NextrankStoreWentBack"}', value: 1 }
          - { labels: '{alertname="NextrankStoreTooSmall"}', value: 1 }
          - { labels: '{alertname="NextrankErasurePending"}', value: 1 }
          - { labels: '{alertname="NextrankJournalLag"}', value: 1 }
          - { labels: '{alertname="NextrankLogDropping"}', value: 1 }

  - name: a model is stale by the standard of its own training, and a news site's churn is usual
    interval: 1m
    input_series:
      - { series: 'up{job="nextrank", instance="a"}', values: 1x1500 }
      - { series: 'nextrank_trained_at_seconds{backend="news"}', values: 0x1500 }
      - { series: 'nextrank_sampled_total{backend="news", kind="item"}', values: 0+100x1500 }
      - { series: 'nextrank_sampled_new_total{backend="news", kind="item"}', values: 0+95x1500 }
      - { series: 'nextrank_training_new_item_ratio{backend="news"}', values: 0.9x1500 }
      - { series: 'nextrank_sampled_total{backend="news", kind="user"}', values: 0+10x1500 }
      - { series: 'nextrank_sampled_new_total{backend="news", kind="user"}', values: 0+7x1500 }
      - { series: 'nextrank_sampled_missing_attributes_total{backend="news", attribute="price"}', values: 0+65x1500 }
      - { series: 'nextrank_training_missing_attribute_ratio{backend="news", attribute="price"}', values: 0.6x1500 }
      - { series: 'nextrank_retrain_last_outcome{outcome="kept"}', values: 1x1400 0x100 }
      - { series: 'nextrank_retrain_last_outcome{outcome="killed"}', values: 0x1400 1x100 }
      - { series: 'nextrank_trained_at_seconds{backend="stale"}', values: -604800x1500 }
      - { series: 'nextrank_sampled_total{backend="stale", kind="item"}', values: 0+100x1500 }
      - { series: 'nextrank_sampled_new_total{backend="stale", kind="item"}', values: 0+95x1500 }
      - { series: 'nextrank_training_new_item_ratio{backend="stale"}', values: 0.1x1500 }
      - { series: 'nextrank_sampled_total{backend="stale", kind="user"}', values: 0+10x1500 }
      - { series: 'nextrank_sampled_new_total{backend="stale", kind="user"}', values: 0+1x1400 1400+7x100 }
      - { series: 'nextrank_sampled_missing_attributes_total{backend="stale", attribute="price"}', values: 0+65x1500 }
      - { series: 'nextrank_training_missing_attribute_ratio{backend="stale", attribute="price"}', values: 0.0x1500 }
    promql_expr_test:
      - expr: count by (alertname, backend) (ALERTS{alertstate="firing"})
        eval_time: 25h
        exp_samples:
          - { labels: '{alertname="NextrankModelOld", backend="stale"}', value: 1 }
          - { labels: '{alertname="NextrankRetrainFailing"}', value: 1 }
          - { labels: '{alertname="NextrankNewItems", backend="stale"}', value: 1 }
          - { labels: '{alertname="NextrankNewUsers", backend="stale"}', value: 1 }
          - { labels: '{alertname="NextrankMissingAttribute", backend="stale"}', value: 1 }
