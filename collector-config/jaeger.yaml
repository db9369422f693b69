# Jaeger v2 alone, with traces in memory: the shortest way to see GPU spans.
#
#   jaeger --config jaeger.yaml      then open http://localhost:16686

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ADDRESS:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ADDRESS:-localhost:4318}

exporters:
  jaeger_storage_exporter:
    trace_storage: memory

extensions:
  jaeger_storage:
    backends:
      memory:
        memory:
          max_traces: 100000
  jaeger_query:
    storage:
      traces: memory
    # Keep this off. A kernel may well run after its parent has ended, and Jaeger
    # would take that for clock skew and move it.
    max_clock_skew_adjust: 0s
    enable_tracing: false # no traces of Jaeger itself
    http:
      endpoint: ${env:QUERY_HTTP_ADDRESS:-localhost:16686}
    grpc:
      endpoint: ${env:QUERY_GRPC_ADDRESS:-localhost:16685}

service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none
