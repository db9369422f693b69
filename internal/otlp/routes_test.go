package otlp

import (
	"bytes"
	"context"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/sdk/instrumentation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// variety returns spans with every field and type of value, lengths on both sides
// of each varint boundary, and resources that alternate.
func variety() []*spanmap.Span {
	state := must(trace.ParseTraceState("vendor=a,other=b"))
	second := resource.NewWithAttributes("https://opentelemetry.io/schemas/1.45.0", attr.Rank.Int(1), attribute.StringSlice("args", []string{"a", ""}))
	values := []attribute.KeyValue{
		attribute.String("text", "\"quotes\" \\ \n\t\x00\x1b <é>\u2028🙂"), attribute.String("blank", ""), {Key: "empty"},
		attribute.Int("zero", 0), attribute.Int64("min", math.MinInt64), attribute.Int64("max", math.MaxInt64),
		attribute.Bool("yes", true), attribute.Bool("no", false),
		attribute.Float64Slice("floats", []float64{0, -1.5, 1e300, 5e-324, math.NaN(), math.Inf(1), math.Inf(-1)}),
		attribute.IntSlice("ints", []int{1, -2, 3, 4, 5}), attribute.BoolSlice("bools", []bool{true, false}),
		attribute.StringSlice("none", nil), attribute.StringSlice("long", []string{strings.Repeat("y", 200)}),
		{Key: "bytes", Value: attribute.ByteSliceValue([]byte{0, 0xff})},
		{Key: "mixed", Value: attribute.SliceValue(attribute.IntValue(1), attribute.StringValue("a"))},
		{Key: "map", Value: attribute.MapValue(attribute.Float64("f", 0.25))},
	}
	link := trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{9}, SpanID: spanID(9), TraceState: state, Remote: true})
	spans := []*spanmap.Span{{
		Resource: second, TraceID: trace.TraceID{0xab, 15: 0xcd}, TraceState: state, Name: "gpu summary", Essential: true,
		Start: 1, End: math.MaxInt64, Attributes: values, Failure: "out of memory",
		Events: []spanmap.Event{{Name: "mark", Time: 5, Attributes: values}, {Time: 6}},
		Links:  []trace.Link{{SpanContext: link, Attributes: values[:2]}, {SpanContext: link.WithTraceState(trace.TraceState{})}},
	}, {Resource: resource.Empty(), TraceID: trace.TraceID{2}}}
	for _, around := range []int{128, 16384} {
		for size := around - 12; size <= around; size++ {
			s := kernel(size)
			s.Attributes = append(s.Attributes, attribute.String("k", strings.Repeat("z", size)))
			if size%2 == 0 {
				s.Resource = second
			}
			spans = append(spans, s)
		}
	}
	for n, s := range spans {
		s.SpanID = spanID(n)
	}
	return spans
}

func sdkClient(t *testing.T, r *otlptest.Receiver) sdktrace.SpanExporter {
	return must(otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpointURL(r.GRPCEndpoint()), otlptracegrpc.WithTimeout(0)))
}

// throughSDKAlone sends spans with none of our code, as the reference.
func throughSDKAlone(t *testing.T, spans []*spanmap.Span) []otlptest.Span {
	var stubs tracetest.SpanStubs
	for _, s := range spans {
		sc := trace.NewSpanContext(trace.SpanContextConfig{TraceID: s.TraceID, SpanID: s.SpanID, TraceState: s.TraceState})
		stub := tracetest.SpanStub{
			Resource: s.Resource, InstrumentationScope: instrumentation.Scope{Name: attr.Scope},
			SpanContext: sc, Parent: sc.WithSpanID(s.ParentID), SpanKind: trace.SpanKindInternal,
			Name: s.Name, StartTime: time.Unix(0, s.Start), EndTime: time.Unix(0, s.End), Attributes: s.Attributes,
		}
		if s.Failure != "" {
			stub.Status = sdktrace.Status{Code: codes.Error, Description: s.Failure}
		}
		for _, e := range s.Events {
			stub.Events = append(stub.Events, sdktrace.Event{Name: e.Name, Time: time.Unix(0, e.Time), Attributes: e.Attributes})
		}
		for _, l := range s.Links {
			stub.Links = append(stub.Links, sdktrace.Link{SpanContext: l.SpanContext, Attributes: l.Attributes})
		}
		stubs = append(stubs, stub)
	}
	r := startReceiver(t)
	client := sdkClient(t, r)
	noError(t, client.ExportSpans(patient(t), stubs.Snapshots()))
	noError(t, client.Shutdown(patient(t)))
	return sorted(r.Spans())
}

func sorted(spans []otlptest.Span) []otlptest.Span {
	slices.SortFunc(spans, func(a, b otlptest.Span) int { return strings.Compare(a.SpanID, b.SpanID) })
	return spans
}

// eachRoute sends spans every way there is, and hands check what arrived.
func eachRoute(t *testing.T, opts Options, spans []*spanmap.Span, check func(*testing.T, []otlptest.Span)) {
	route := func(name string, dest Destination, arrived func() []otlptest.Span) {
		t.Run(name, func(t *testing.T) {
			e := audited(t, NewLive(dest, opts))
			for _, s := range spans {
				e.Add(s)
			}
			noError(t, e.Shutdown(patient(t)))
			wantCounts(t, e, uint64(len(spans)), 0, 0)
			check(t, sorted(arrived()))
		})
	}
	for _, protocol := range protocols {
		for suffix, gzip := range map[string]bool{"": false, "+gzip": true} {
			r := startReceiver(t)
			endpoint := endpointOf(r, protocol)
			endpoint.Gzip = gzip
			route(string(protocol)+suffix, must(Dial(endpoint)), r.Spans)
			if got := r.Requests()[0]; got.Protocol != string(protocol) || got.Compressed != gzip {
				t.Errorf("%s%s sent %+v", protocol, suffix, got)
			}
		}
	}
	r := startReceiver(t)
	route("sdk", SDK(sdkClient(t, r)), r.Spans)
	path := filepath.Join(t.TempDir(), "spans.jsonl")
	route("file", must(File(path)), func() []otlptest.Span {
		return must(otlptest.ReadLines(bytes.NewReader(must(os.ReadFile(path)))))
	})
}

func TestAllRoutesGiveTheSameSpans(t *testing.T) {
	t.Parallel()
	want := throughSDKAlone(t, variety())
	eachRoute(t, Options{}, variety(), func(t *testing.T, got []otlptest.Span) {
		if diff := cmp.Diff(want, got, cmpopts.EquateNaNs()); diff != "" {
			t.Errorf("(-SDK +ours):\n%s", diff)
		}
	})
}

// withText returns a span that has the text wherever text can be.
func withText(text string) *spanmap.Span {
	attrs := []attribute.KeyValue{attribute.String(text+"k", text), attribute.StringSlice("list", []string{text})}
	s := bulky(0)
	s.Resource, s.Name, s.Attributes = resource.NewWithAttributes(text, attrs...), text, attrs
	s.Events = []spanmap.Event{{Name: text, Attributes: attrs}}
	return s
}

func TestInvalidUTF8SpoilsNothing(t *testing.T) {
	t.Parallel()
	want := throughSDKAlone(t, []*spanmap.Span{withText("a\uFFFDb"), bulky(1)})
	eachRoute(t, Options{}, []*spanmap.Span{withText("a\xffb"), bulky(1)}, func(t *testing.T, got []otlptest.Span) {
		// An SDK exporter gets the resource itself, and repairs it in its own way.
		if strings.HasSuffix(t.Name(), "sdk") {
			got[0].Resource = want[0].Resource
		}
		if diff := cmp.Diff(want, got); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	})
}

func FuzzTextSurvives(f *testing.F) {
	for _, seed := range []string{"", "plain", "\xed\xa0\x80", `","spanId":"ab"`, "\\\x00\x7f", strings.Repeat("é", 64)} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		enc := encoder{limits: defaultLimits}
		s := withText(text)
		b := batch{*enc.encode(nil, s)}
		want := strings.ToValidUTF8(text, "\uFFFD")
		if got := must(otlptest.ReadLines(bytes.NewReader(appendJSON(nil, b))))[0]; got.Name != want || got.Attributes[want+"k"] != want {
			t.Errorf("through JSON: %+v", got)
		}
		if got := must(decodeSpans(b))[0]; got.Name() != want || got.Events()[0].Name != want {
			t.Errorf("through protobuf: %q", got.Name())
		}
	})
}

// scripted is an SDK exporter that runs the same function for every call.
type scripted func() error

func (s scripted) ExportSpans(context.Context, []sdktrace.ReadOnlySpan) error { return s() }
func (s scripted) Shutdown(context.Context) error                             { return s() }

func TestBadSDKExporters(t *testing.T) {
	t.Parallel()
	for want, exporter := range map[string]sdktrace.SpanExporter{
		"panicked: oops":        scripted(func() error { panic("oops") }),
		"failed: no good":       scripted(func() error { return errors.New("no good") }),
		"panicked: runtime err": nil,
	} {
		e := audited(t, NewLive(SDK(exporter), Options{}))
		for n := range 2 {
			e.Add(bulky(n))
			wantError(t, e.Flush(patient(t)), want)
		}
		wantError(t, e.Shutdown(patient(t)), want)
		wantCounts(t, e, 0, 0, 2)
	}
}

func TestSDKExporterThatIgnoresItsContext(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	e := audited(t, NewLive(SDK(scripted(func() error { <-release; return nil })), Options{}))
	e.Add(bulky(0))
	wantError(t, e.Shutdown(brief(t)), "delivered 0 of 1 spans")
	close(release)
	wantError(t, e.Shutdown(patient(t)), "delivered 0 of 1 spans")
	wantCounts(t, e, 0, 0, 1)
}
