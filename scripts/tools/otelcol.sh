# The OpenTelemetry Collector v0.165.0, with the components that collector-config/ uses.
# The first build takes several minutes.
cd "$1"
core=go.opentelemetry.io/collector
contrib=github.com/open-telemetry/opentelemetry-collector-contrib
cat >builder.yaml <<YAML
dist: {name: otelcol, module: otelcol, output_path: src}
receivers:
  - gomod: $core/receiver/otlpreceiver v0.165.0
processors:
  - gomod: $core/processor/memorylimiterprocessor v0.165.0
  - gomod: $contrib/processor/tailsamplingprocessor v0.165.0
exporters:
  - gomod: $core/exporter/otlpexporter v0.165.0
  - gomod: $contrib/exporter/prometheusexporter v0.165.0
extensions:
  - gomod: $contrib/extension/storage/filestorage v0.165.0
providers:
  - gomod: $core/confmap/provider/fileprovider v1.71.0
  - gomod: $core/confmap/provider/envprovider v1.71.0
YAML
go run $core/cmd/builder@v0.165.0 --config builder.yaml --skip-compilation
go build -C src -ldflags='-s -w' -o ../otelcol .
