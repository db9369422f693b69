# A Collector that sends traces to Tempo, and offers metrics to Prometheus.
# It has been validated, but not run against Tempo.
#
# It needs Tempo 3, which asks for a pause when it is sent too much. By default Tempo 2
# only refuses, and the Collector then drops those spans, as when its queue drains after
# an outage. There, set distributor.retry_after_on_resource_exhausted, and the override
# ingestion.retry_info_enabled.
#
#   QUEUE_DIRECTORY=./queue otelcol-contrib --config to-tempo.yaml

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
  otlp_grpc/tempo:
    endpoint: ${env:TEMPO_ENDPOINT:-tempo:4317}
    tls:
      insecure: ${env:PLAIN_TEXT:-true}
    retry_on_failure:
      max_elapsed_time: 0s # never give up
    sending_queue: # on disk, so it outlasts an outage of Tempo and a restart of the Collector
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
      exporters: [otlp_grpc/tempo]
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
