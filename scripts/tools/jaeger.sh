# Jaeger v2 (module v1.75.0), a tool of the e2e module. The first build takes several minutes.
go build -C e2e/jaeger -o "$1/jaeger" github.com/jaegertracing/jaeger/cmd/jaeger
