# promtool test rules alerts_test.yaml

rule_files: [alerts.yaml]

tests:
  - name: contention needs a large share of blocked time, and some work
    interval: 1m
    input_series:
      - {series: 'gpu_scope_time_nanoseconds_total{service_name="crowded", hw_id="GPU-1", gpu_scope_state="blocked"}', values: 0+20000000000x20}
      - {series: 'gpu_scope_time_nanoseconds_total{service_name="crowded", hw_id="GPU-1", gpu_scope_state="busy"}', values: 0+30000000000x20}
      - {series: 'gpu_scope_time_nanoseconds_total{service_name="healthy", hw_id="GPU-2", gpu_scope_state="blocked"}', values: 0+5000000000x20}
      - {series: 'gpu_scope_time_nanoseconds_total{service_name="healthy", hw_id="GPU-2", gpu_scope_state="busy"}', values: 0+45000000000x20}
      - {series: 'gpu_scope_time_nanoseconds_total{service_name="quiet", hw_id="GPU-3", gpu_scope_state="blocked"}', values: 0+1000000x20}
    alert_rule_test:
      - {alertname: GPUContention, eval_time: 5m, exp_alerts: []}
      - alertname: GPUContention
        eval_time: 20m
        exp_alerts:
          - exp_labels: {service_name: crowded, hw_id: GPU-1, severity: warning}
            exp_annotations:
              summary: Requests of crowded spend 40% of their time on the GPU waiting behind others.
              description: Open a blocked request, and follow the links of its gpu summary to see whom it waited for.

  - name: the first stuck kernel fires, even in a process's first export, and the alert ends
    interval: 1m
    input_series:
      - {series: 'otelgpu_anomalies_total{service_name="llm", instance="old", otelgpu_reason="stuck_kernel"}', values: 0x20 1x60}
      - {series: 'otelgpu_anomalies_total{service_name="llm", instance="new", otelgpu_reason="stuck_kernel"}', values: _x40 1x40}
      - {series: 'otelgpu_anomalies_total{service_name="llm", instance="old", otelgpu_reason="late"}', values: 0+5x80}
    alert_rule_test:
      - {alertname: GPUKernelStuck, eval_time: 19m, exp_alerts: []}
      - alertname: GPUKernelStuck
        eval_time: 22m
        exp_alerts:
          - exp_labels: {service_name: llm, instance: old, severity: critical}
            exp_annotations:
              summary: A kernel of llm did not finish for seconds.
              description: The log of old names the kernel. If it is a collective, look for the rank that never joined it.
      - alertname: GPUKernelStuck
        eval_time: 42m
        exp_alerts:
          - exp_labels: {service_name: llm, instance: new, severity: critical}
            exp_annotations:
              summary: A kernel of llm did not finish for seconds.
              description: The log of new names the kernel. If it is a collective, look for the rank that never joined it.
      - {alertname: GPUKernelStuck, eval_time: 60m, exp_alerts: []}

  - name: losses fire, but not those that the settings ask for
    interval: 1m
    input_series:
      - {series: 'otelgpu_drops_total{service_name="llm", instance="a", otelgpu_reason="unclean_exit"}', values: _x15 1x5}
      - {series: 'otelgpu_drops_total{service_name="llm", instance="b", otelgpu_reason="queue_full"}', values: 0x40}
      - {series: 'otelgpu_drops_total{service_name="llm", instance="b", otelgpu_reason="unowned"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: OtelgpuLosesData, eval_time: 14m, exp_alerts: []}
      - alertname: OtelgpuLosesData
        eval_time: 17m
        exp_alerts:
          - exp_labels: {service_name: llm, otelgpu_reason: unclean_exit, severity: warning}
            exp_annotations:
              summary: GPU traces of llm are incomplete, because of unclean_exit.
              description: docs/troubleshooting.md gives the cause and the remedy of each reason.
      - {alertname: OtelgpuLosesData, eval_time: 40m, exp_alerts: []}

  - name: tracing has stopped if CUPTI failed or a service fell silent, but not if it is idle or has recovered
    interval: 1m
    input_series:
      - {series: 'otelgpu_drops_total{service_name="failed", instance="a", otelgpu_reason="cupti_fatal_error"}', values: 0x10 1x30}
      - {series: 'gpu_op_count_total{service_name="failed", instance="a"}', values: 0+100x10 1000x30}
      - {series: 'otelgpu_drops_total{service_name="silent", instance="b", otelgpu_reason="cupti_fatal_error"}', values: 0x10}
      - {series: 'otelgpu_drops_total{service_name="idle", instance="c", otelgpu_reason="cupti_fatal_error"}', values: 0x40}
      - {series: 'gpu_op_count_total{service_name="idle", instance="c"}', values: 1000x40}
      - {series: 'otelgpu_anomalies_total{service_name="recovered", instance="d", otelgpu_reason="cupti_starved"}', values: 0x10 1x30}
      - {series: 'gpu_op_count_total{service_name="recovered", instance="d"}', values: 0+100x40}
    alert_rule_test:
      - {alertname: OtelgpuTracingStopped, eval_time: 10m, exp_alerts: []}
      - alertname: OtelgpuTracingStopped
        eval_time: 30m
        exp_alerts:
          - exp_labels: {service_name: failed, instance: a, severity: warning, cause: cupti}
            exp_annotations:
              summary: otelgpu no longer sees the GPU work of failed.
              description: The log of a says why. Restart that process to trace it again.
          - exp_labels: {service_name: silent, severity: warning, cause: no_metrics}
            exp_annotations:
              summary: No process of silent reports to otelgpu any more.
              description: Check that the service and its Collector run, and then run otelgpu doctor beside it.
