// Package e2e pins the version of Jaeger that the tests run, as a Go tool.
//
// Jaeger needs older OpenTelemetry modules than otelgpu does, so the tests are in
// modules of their own: backends (Jaeger, the Collector, Prometheus) and browser.
package e2e
