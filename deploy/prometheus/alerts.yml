# Rules to start from, for a Prometheus that scrapes warmcell under the job name "warmcell".
groups:
  - name: warmcell
    rules:
      - alert: WarmcellDown
        expr: up{job="warmcell"} == 0
        for: 5m
        annotations:
          summary: The server does not answer.
      - alert: WarmcellNotReady
        expr: warmcell_ready == 0 and warmcell_draining == 0
        for: 5m
        annotations:
          summary: No new session is admitted. GET /readyz says why.
      - alert: WarmcellNearlyFull
        expr: sum without (state) (warmcell_sessions{state!="paused"}) > 0.9 * warmcell_max_sessions
        for: 15m
        annotations:
          summary: Live sessions are near max_sessions.
      - alert: WarmcellDiskFilling
        expr: predict_linear(warmcell_disk_free_bytes[1h], 4 * 3600) < 0
        for: 30m
        annotations:
          summary: At this rate the state folder's disk is full within four hours.
      - alert: WarmcellInternalErrors
        expr: increase(warmcell_refusals_total{code="internal_error"}[15m]) > 0
        annotations:
          summary: Requests have failed inside the server. Its log says why.
