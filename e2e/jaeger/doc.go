// Package jaeger pins the version of Jaeger that the tests run, as a Go tool. It is a
// module of its own because Jaeger needs older OpenTelemetry modules than otelgpu does.
package jaeger
