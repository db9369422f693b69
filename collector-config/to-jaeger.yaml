# A Collector that sends traces to Jaeger, and offers metrics to Prometheus.
#
#   QUEUE_DIRECTORY=./queue otelcol-contrib --config to-jaeger.yaml

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: ${env:OTLP_GRPC_ADDRESS:-localhost:4317}
      http:
        endpoint: ${env:OTLP_HTTP_ADDRESS:-localhost:4318}

processors:
  memory_limiter: # near the limit, senders are told to try again later
    check_interval: 1s
    limit_mib: ${env:MEMORY_LIMIT_MIB:-2048}

exporters:
  otlp_grpc/jaeger:
    endpoint: ${env:JAEGER_ENDPOINT:-jaeger:4317}
    tls:
      insecure: ${env:PLAIN_TEXT:-true}
    retry_on_failure:
      max_elapsed_time: 0s # never give up
    sending_queue: # on disk, so it outlasts an outage of Jaeger and a restart of the Collector
      storage: file_storage
      sizer: bytes
      queue_size: 1_000_000_000
      batch:
        min_size: 500_000
        max_size: 3_000_000 # an OTLP receiver refuses a request over 4 MiB, for good
  prometheus:
    endpoint: ${env:METRICS_ADDRESS:-localhost:8889}
    enable_open_metrics: true # exemplars, which lead from a histogram to a trace
    send_timestamps: true # the time of the export, and not of the scrape; rates are wrong without it
    # The dashboard relies on these names, and on the label service_name.
    translation_strategy: UnderscoreEscapingWithSuffixes
    resource_constant_labels:
      included: [service.name]

extensions:
  file_storage:
    directory: ${env:QUEUE_DIRECTORY:-/var/lib/otelcol/queue}
    create_directory: true

service:
  extensions: [file_storage]
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/jaeger]
    metrics:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [prometheus]
  telemetry: # the Collector's own metrics, such as how full its queue is
    metrics:
      readers:
        - pull:
            exporter:
              prometheus:
                host: ${env:OWN_METRICS_HOST:-localhost}
                port: ${env:OWN_METRICS_PORT:-8888}
