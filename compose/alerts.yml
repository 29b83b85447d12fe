groups:
  - name: onlinesvc
    rules:
      - alert: ServerDown
        expr: up{job="onlinesvc"} == 0
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} does not answer, or refuses Prometheus's token."
      - alert: StoreDown
        expr: onlinesvc_store_up == 0
        for: 30s
        annotations:
          summary: "{{ $labels.instance }} cannot reach the store."
      - alert: StoreRefusesWrites
        expr: onlinesvc_store_writable == 0 and onlinesvc_store_up == 1
        for: 30s
        annotations:
          summary: "The store is full or read-only. The log of {{ $labels.instance }} has the cause."
      - alert: CallsFailing
        expr: >-
          sum(rate(onlinesvc_calls_total{status=~"INTERNAL|UNAVAILABLE|RESOURCE_EXHAUSTED"}[5m]))
          / sum(rate(onlinesvc_calls_total[5m])) > 0.01
        for: 5m
        annotations:
          summary: More than 1% of calls fail through no fault of the caller.
      - alert: PoolNearlyFull
        expr: max by (pool) (onlinesvc_pool_pending_ratio) >= 0.8
        annotations:
          summary: "{{ $labels.pool }} is near max_pending, past which predictions are refused."
      - alert: StreamBehind
        expr: max by (pool) (onlinesvc_pool_stream_lag_seconds) > 60
        for: 2m
        annotations:
          summary: "Outcomes for {{ $labels.pool }} have been unread for over a minute."
      - alert: ExpertFailing
        expr: max by (pool) (delta(onlinesvc_pool_expert_failures[10m])) > 0
        annotations:
          summary: "A hosted expert of {{ $labels.pool }} is failing."
