# Prometheus rules. The scrape job is taken to be named millrace. docs/reference/troubleshooting.md says what to do for each.
groups:
  - name: millrace
    rules:
      - alert: MillraceDown
        expr: up{job="millrace"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} does not answer, or refuses the token"}
      - alert: MillraceStreamFailed
        expr: millrace_stream_state{state="failed"} == 1
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The stream {{ $labels.stream }} has failed"}
      - alert: MillraceStreamInTrouble
        expr: millrace_stream_healthy == 0 and on (instance, stream) millrace_stream_state{state=~"running|starting"} == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The stream {{ $labels.stream }} is in trouble, which millrace status names"}
      - alert: MillraceLogRunsOut
        expr: millrace_log_retention_left_seconds < 6 * 3600
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The source of {{ $labels.stream }} may purge log that is not captured within 6 hours"}
      - alert: MillraceLogPilesUp
        expr: millrace_log_retained_bytes > 10e9
        for: 5m
        labels: {severity: critical}
        annotations: {summary: "The source of {{ $labels.stream }} keeps {{ $value | humanize }}B of log for its slot"}
      - alert: MillraceLag
        expr: millrace_lag_seconds > 900 and on (instance, stream) millrace_stream_state{state="running"} == 1 and on (instance, stream) millrace_stream_healthy == 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "The {{ $labels.stage }} of {{ $labels.stream }} is {{ $value | humanizeDuration }} behind"}
      - alert: MillraceTableFailing
        expr: millrace_tables{state=~"failing|stopped"} > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} tables of {{ $labels.stream }} are {{ $labels.state }}"}
      - alert: MillraceDrift
        expr: millrace_drifted_tables > 0
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} tables of {{ $labels.stream }} differ from the source"}
      - alert: MillraceDeadLetters
        expr: millrace_dead_letters > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} rows or files of {{ $labels.stream }} cannot be loaded"}
      - alert: MillraceResyncsRecur
        expr: increase(millrace_resyncs_total[1h]) > 3
        labels: {severity: warning}
        annotations: {summary: "Tables of {{ $labels.stream }} are backfilled again and again"}
