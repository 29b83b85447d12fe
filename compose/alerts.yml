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
      - alert: CallersRefused
        expr: >-
          sum by (method) (rate(onlinesvc_calls_total{method=~"(Stream)?(Predict|Feedback)|Observe",
          status=~"INVALID_ARGUMENT|NOT_FOUND|ALREADY_EXISTS|FAILED_PRECONDITION|UNAUTHENTICATED|PERMISSION_DENIED"}[5m]))
          / sum by (method) (rate(onlinesvc_calls_total[5m])) > 0.05
        for: 5m
        annotations:
          summary: "More than 5% of {{ $labels.method }} calls are refused, for their input or their token."
      - alert: PoolNearlyFull
        expr: max by (pool) (onlinesvc_pool_fault{fault="full"})
        annotations:
          summary: "{{ $labels.pool }} is near max_pending, past which predictions are refused."
      - alert: PoolUnreadable
        expr: max by (pool) (onlinesvc_pool_fault{fault="unreadable"})
        for: 1m
        annotations:
          summary: "{{ $labels.pool }} is damaged, or was stored by a later release."
      - alert: StreamBehind
        expr: max by (pool) (onlinesvc_pool_stream_lag_seconds) > 60
        for: 2m
        annotations:
          summary: "Outcomes for {{ $labels.pool }} have been unread for over a minute."
      - alert: ExpertFailing
        expr: >-
          max by (pool) (onlinesvc_pool_fault{fault="expert_failing"})
          or max by (pool) (delta(onlinesvc_pool_expert_failures[10m])) >= 10
        for: 1m
        annotations:
          summary: "A hosted expert of {{ $labels.pool }} is failing."
      - alert: ExpertSilent
        expr: max by (pool) (onlinesvc_pool_fault{fault="expert_silent"})
        for: 5m
        annotations:
          summary: "An expert of {{ $labels.pool }} has stopped advising."
      - alert: ExpertGoneBad
        expr: max by (pool) (onlinesvc_pool_fault{fault="expert_worse"})
        for: 5m
        annotations:
          summary: "An expert of {{ $labels.pool }} has over twice its usual loss, and the pool has not."
      - alert: PoolGoneBad
        expr: max by (pool, fault) (onlinesvc_pool_fault{fault=~"loss_risen|worse_than_mean"})
        for: 5m
        annotations:
          summary: "{{ $labels.pool }} is predicting badly: {{ $labels.fault }}."
      - alert: FeedQuiet
        expr: max by (pool, fault) (onlinesvc_pool_fault{fault=~"(predictions|outcomes)_quiet"})
        for: 1m
        annotations:
          summary: "{{ $labels.pool }} has not been fed for much longer than usual: {{ $labels.fault }}."
      - alert: OutcomesLost
        expr: max by (pool) (onlinesvc_pool_fault{fault="outcomes_lost"})
        for: 5m
        annotations:
          summary: "Over a tenth of the outcomes for {{ $labels.pool }} are late, invalid or unmatched."
      - alert: ManyPoolsFaulty
        expr: >-
          max by (fault) (onlinesvc_faulty_pools > on (instance, fault) count by (instance, fault) (onlinesvc_pool_fault))
        for: 1m
        annotations:
          summary: "{{ $value }} pools have the fault {{ $labels.fault }}, more than can be named. The dashboard lists all."
