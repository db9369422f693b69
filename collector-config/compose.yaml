# A Collector, Jaeger, Tempo, Prometheus and Grafana, for trying things out on one
# machine. Not run under Docker: the tests only parse this file, and check what it
# gives to the Collector, Jaeger and Prometheus.
#
#   docker compose up
#
# Send OTLP to localhost:4317. Grafana is at http://localhost:3000, and Jaeger at
# http://localhost:16686. Grafana asks for no password, so ports open on loopback alone.

name: otelgpu

services:
  collector:
    image: otel/opentelemetry-collector-contrib:0.165.0
    user: "0" # a new volume belongs to root
    command:
      - --config=/config/to-jaeger.yaml
      - --config=/config/to-tempo.yaml
      - --config=/config/compose/to-both.yaml
    environment:
      OTLP_GRPC_ADDRESS: 0.0.0.0:4317
      OTLP_HTTP_ADDRESS: 0.0.0.0:4318
      METRICS_ADDRESS: 0.0.0.0:8889
    volumes:
      - .:/config:ro
      - queue:/var/lib/otelcol
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    command: [--config=/config/jaeger.yaml]
    environment:
      OTLP_GRPC_ADDRESS: 0.0.0.0:4317
      QUERY_HTTP_ADDRESS: 0.0.0.0:16686
    volumes:
      - .:/config:ro
    ports:
      - 127.0.0.1:16686:16686

  tempo:
    image: grafana/tempo:3.0.3
    command: [-target=all, -config.file=/config/compose/tempo.yaml]
    volumes:
      - .:/config:ro

  prometheus:
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/config/compose/prometheus.yaml
      - --enable-feature=exemplar-storage
    volumes:
      - .:/config:ro

  grafana:
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Editor
    volumes:
      - ./compose/grafana-datasources.yaml:/etc/grafana/provisioning/datasources/otelgpu.yaml:ro
      - ./compose/grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/otelgpu.yaml:ro
      - ./grafana:/dashboards:ro
    ports:
      - 127.0.0.1:3000:3000

volumes:
  queue:
