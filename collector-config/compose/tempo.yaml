# Tempo 3 as one process, on its container's disk. In this mode it needs no Kafka, and
# it answers TraceQL's metrics queries with no further setting. Not run.
server:
  http_listen_port: 3200
distributor:
  retry_after_on_resource_exhausted: 5s # the default; without it, the Collector drops a burst
  receivers:
    otlp:
      protocols:
        grpc:
          endpoint: 0.0.0.0:4317
storage:
  trace:
    backend: local
    local:
      path: /var/tempo/blocks
    wal:
      path: /var/tempo/wal
usage_report:
  reporting_enabled: false
