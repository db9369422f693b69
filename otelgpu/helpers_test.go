//go:build cgo && linux && (amd64 || arm64)

package otelgpu_test

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

// A service is an application with a tracer whose spans the test can read.
type service struct {
	*otelgpu.Tracer
	t        *testing.T
	exported keeper
	app      trace.Tracer
	resource *resource.Resource

	mu       sync.Mutex
	warnings []string
}

// keeper is an exporter that still has its spans after Shutdown.
type keeper struct{ *tracetest.InMemoryExporter }

func (keeper) Shutdown(context.Context) error { return nil }

func start(t *testing.T, options ...otelgpu.Option) *service {
	t.Helper()
	s, err := tryStart(t, options...)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func tryStart(t *testing.T, options ...otelgpu.Option) (s *service, err error) {
	s = &service{
		t:        t,
		exported: keeper{tracetest.NewInMemoryExporter()},
		resource: resource.NewSchemaless(attribute.String("service.name", "ranker")),
	}
	s.app = sdktrace.NewTracerProvider(sdktrace.WithResource(s.resource)).Tracer("test")
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.warnings = append(s.warnings, err.Error())
	}))
	s.Tracer, err = otelgpu.Start(t.Context(), append([]otelgpu.Option{otelgpu.WithSpanExporter(s.exported)}, options...)...)
	return s, err
}

// request runs work in a scope under a new trace, and returns that trace's span.
func (s *service) request(work func(), options ...otelgpu.ScopeOption) trace.SpanContext {
	ctx, span := s.app.Start(context.Background(), "forward")
	defer span.End()
	if err := otelgpu.Do(ctx, func() error { work(); return nil }, options...); err != nil {
		s.t.Error(err)
	}
	return span.SpanContext()
}

// patient returns a context that only a broken test outlasts.
func patient(t *testing.T) context.Context { return within(t, 2*time.Minute) }

func within(t *testing.T, d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), d)
	t.Cleanup(cancel)
	return ctx
}

// stop shuts the tracer down, checks its books, and returns all its spans.
func (s *service) stop() spans {
	s.t.Helper()
	if err := s.Shutdown(patient(s.t)); err != nil {
		s.t.Error(err)
	}
	s.checkBooks()
	return s.spans()
}

func (s *service) checkBooks() {
	s.t.Helper()
	stats := s.Stats()
	ops, made := stats.Operations, stats.Spans
	if ops.Pending+made.Queued != 0 || ops.Seen != ops.Represented+ops.Unsampled+ops.Dropped ||
		made.Made != made.Delivered+made.Rejected+made.Dropped {
		s.t.Errorf("the books do not balance: %+v", stats)
	}
}

func (s *service) spans() spans { return spans(s.exported.GetSpans()) }

func (s *service) warned(about string) (times int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, warning := range s.warnings {
		if strings.Contains(warning, about) {
			times++
		}
	}
	return times
}

type spans []tracetest.SpanStub

func (all spans) where(keep func(tracetest.SpanStub) bool) spans {
	return slices.DeleteFunc(slices.Clone(all), func(s tracetest.SpanStub) bool { return !keep(s) })
}

func (all spans) ofType(name string) spans {
	return all.where(func(s tracetest.SpanStub) bool { return value(s, attr.Type).AsString() == name })
}

func (all spans) under(parent trace.SpanContext) spans {
	return all.where(func(s tracetest.SpanStub) bool {
		return s.SpanContext.TraceID() == parent.TraceID() && s.Parent.SpanID() == parent.SpanID()
	})
}

func (all spans) names() (names []string) {
	for _, s := range all {
		names = append(names, s.Name)
	}
	slices.Sort(names)
	return names
}

func (all spans) only(t *testing.T) tracetest.SpanStub {
	t.Helper()
	if len(all) != 1 {
		t.Fatalf("got %q, want one span", all.names())
	}
	return all[0]
}

func (all spans) want(t *testing.T, names ...string) {
	t.Helper()
	if got := all.names(); !slices.Equal(got, slices.Sorted(slices.Values(names))) {
		t.Errorf("got %q, want %q", got, names)
	}
}

func value(s tracetest.SpanStub, key attribute.Key) attribute.Value {
	set := attribute.NewSet(slices.Clone(s.Attributes)...)
	v, _ := set.Value(key)
	return v
}

func nanos(s tracetest.SpanStub, key attribute.Key) time.Duration {
	return time.Duration(value(s, key).AsInt64())
}
