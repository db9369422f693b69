# An agent on a node or in a pod. It passes traces on to one gateway, and offers
# metrics to Prometheus itself. For several gateways, add fleet.yaml.
#
#   otelcol-contrib --config agent.yaml
#
# Start the gateway with OTLP_GRPC_ADDRESS=0.0.0.0:4317, or it listens on loopback alone.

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
    limit_mib: ${env:MEMORY_LIMIT_MIB:-400}

exporters:
  otlp_grpc/gateway:
    endpoint: ${env:GATEWAY_ENDPOINT:-otel-gateway:4317}
    tls:
      insecure: ${env:PLAIN_TEXT:-true}
    sending_queue: # in memory; when it is full, senders are told to try again later
      sizer: bytes
      queue_size: 50_000_000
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

service:
  pipelines:
    traces:
      receivers: [otlp]
      processors: [memory_limiter]
      exporters: [otlp_grpc/gateway]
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
