# Prometheus alert rules, for metrics as these Collector files name them.
# alerts_test.yaml shows each one firing: promtool test rules alerts_test.yaml

groups:
  - name: otelgpu
    rules:
      # A process that reports a fault in its first export has no earlier sample of zero,
      # so increase() would miss the fault. These rules count a new series whole.
      - record: otelgpu:anomalies:increase10m
        expr: |
          (otelgpu_anomalies_total unless last_over_time(otelgpu_anomalies_total[1h] offset 10m))
          or increase(otelgpu_anomalies_total[10m])
      - record: otelgpu:drops:increase10m
        expr: |
          (otelgpu_drops_total unless last_over_time(otelgpu_drops_total[1h] offset 10m))
          or increase(otelgpu_drops_total[10m])

      - alert: GPUContention
        # The second condition keeps a service with hardly any work from firing this.
        expr: |
          sum by (service_name, hw_id) (rate(gpu_scope_time_nanoseconds_total{gpu_scope_state="blocked"}[5m]))
            / sum by (service_name, hw_id) (rate(gpu_scope_time_nanoseconds_total[5m])) > 0.25
          and
          sum by (service_name, hw_id) (rate(gpu_scope_time_nanoseconds_total{gpu_scope_state="blocked"}[5m])) / 1e9 > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Requests of {{ $labels.service_name }} spend {{ $value | humanizePercentage }} of their time on the GPU waiting behind others.
          description: Open a blocked request, and follow the links of its gpu summary to see whom it waited for.

      - alert: GPUKernelStuck
        expr: sum by (service_name, instance) (otelgpu:anomalies:increase10m{otelgpu_reason="stuck_kernel"}) > 0
        labels: {severity: critical}
        annotations:
          summary: A kernel of {{ $labels.service_name }} did not finish for seconds.
          description: The log of {{ $labels.instance }} names the kernel. If it is a collective, look for the rank that never joined it.

      - alert: OtelgpuLosesData
        # These three reasons follow from how tracing is set up, and are no fault.
        expr: |
          sum by (service_name, otelgpu_reason)
            (otelgpu:drops:increase10m{otelgpu_reason!~"unowned|rate_limited|mark_limit"}) > 0
        labels: {severity: warning}
        annotations:
          summary: GPU traces of {{ $labels.service_name }} are incomplete, because of {{ $labels.otelgpu_reason }}.
          description: docs/troubleshooting.md gives the cause and the remedy of each reason.

      # The next two rules make one alert, and neither fires for a service that is only idle.
      - alert: OtelgpuTracingStopped
        # CUPTI shut down or was taken by another profiler, and no work has been seen since.
        expr: |
          sum by (service_name, instance) (
            otelgpu_drops_total{otelgpu_reason="cupti_fatal_error"} or otelgpu_anomalies_total{otelgpu_reason="cupti_starved"}
          ) > 0
          unless sum by (service_name, instance) (rate(gpu_op_count_total[5m])) > 0
        labels: {severity: warning, cause: cupti}
        annotations:
          summary: otelgpu no longer sees the GPU work of {{ $labels.service_name }}.
          description: The log of {{ $labels.instance }} says why. Restart that process to trace it again.
      - alert: OtelgpuTracingStopped
        # Every traced process reports these counters, even with no work. The alert lasts for
        # an hour. Leave out any service that is meant to end, such as a batch job.
        expr: |
          count by (service_name) (last_over_time(otelgpu_drops_total[1h]))
          unless count by (service_name) (otelgpu_drops_total)
        for: 5m
        labels: {severity: warning, cause: no_metrics}
        annotations:
          summary: No process of {{ $labels.service_name }} reports to otelgpu any more.
          description: Check that the service and its Collector run, and then run otelgpu doctor beside it.
