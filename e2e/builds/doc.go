// Package builds has only tests, which build a program that imports otelgpu in
// the ways that users do. scripts/check-platforms covers macOS and Windows.
package builds
