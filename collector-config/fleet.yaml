# Spreads an agent's traces over several gateways. Each trace goes whole to one of
# them, whichever nodes it touched, as tail sampling needs. Not run: the Collector
# that the tests build lacks this exporter.
#
#   on each node:   otelcol-contrib --config agent.yaml --config fleet.yaml
#   each gateway:   OTLP_GRPC_ADDRESS=0.0.0.0:4317 QUEUE_DIRECTORY=./queue \
#                     otelcol-contrib --config to-jaeger.yaml --config tail-sampling.yaml
#
# Without OTLP_GRPC_ADDRESS a gateway listens on loopback, where no agent can reach it.

exporters:
  load_balancing:
    routing_key: traceID
    resolver:
      dns: # a name with an address for each gateway, such as a headless Kubernetes service
        hostname: ${env:GATEWAYS_HOSTNAME:-otel-gateway-headless}
    protocol:
      otlp:
        tls:
          insecure: ${env:PLAIN_TEXT:-true}

service:
  pipelines:
    traces:
      exporters: [load_balancing]
