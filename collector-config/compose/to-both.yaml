# Goes after to-jaeger.yaml and to-tempo.yaml, and sends traces to both.
service:
  pipelines:
    traces:
      exporters: [otlp_grpc/jaeger, otlp_grpc/tempo]
