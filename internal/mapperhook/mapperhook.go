// Package mapperhook lets this module attach a sink of its own to a spanmap.Mapper,
// without making the correlator's records a part of the public API.
package mapperhook

import "github.com/otelgpu/go-otelgpu/internal/correlate"

// WithSink returns a spanmap.Option that also gives the mapper's records to sink.
// Package spanmap sets it.
var WithSink func(sink correlate.Sink) any
