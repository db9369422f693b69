# Makes request rates and durations from your services' spans, and leaves the GPU's out.
# Each kernel name would add a set of series, and as GPU spans are folded and limited,
# their counts would be wrong. otelgpu's own metrics have the true totals.
#
#   QUEUE_DIRECTORY=./queue otelcol-contrib --config to-jaeger.yaml --config span-metrics.yaml

processors:
  filter/no_gpu_spans:
    error_mode: ignore
    traces:
      span:
        - instrumentation_scope.name == "github.com/otelgpu/go-otelgpu"

connectors:
  span_metrics:
    metrics_flush_interval: ${env:SPAN_METRICS_INTERVAL:-60s}

service:
  pipelines:
    traces/span_metrics:
      receivers: [otlp]
      processors: [memory_limiter, filter/no_gpu_spans]
      exporters: [span_metrics]
    metrics/span_metrics:
      receivers: [span_metrics]
      exporters: [prometheus]
