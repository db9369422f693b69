// Package backends tests otelgpu's programs and collector-config against a real
// Jaeger, Collector and Prometheus. Package harness starts them.
package backends
