//go:build cgo && linux && (amd64 || arm64)

package otelgpu_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"go.opentelemetry.io/otel/baggage"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/capture/capturetest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
	"github.com/otelgpu/go-otelgpu/otelgpu"
)

func TestHugeBatchesChargeEachMemberItsOwnShare(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		state, _ := trace.ParseTraceState("ot=th:8,a=" + strings.Repeat("x", 250) + ",b=" + strings.Repeat("y", 250))
		for size, leftOut := range map[int]int{8192: 0, rangename.MaxMembers + 500: 500} {
			s := start(t)
			members := make([]otelgpu.Member, size)
			for i := range members {
				members[i] = otelgpu.Member{SpanContext: capturetest.Request(i + 1).WithTraceState(state), Phase: "decode"}
			}
			_ = otelgpu.DoBatch(t.Context(), members, func() error { gpu.Kernel("gemm", time.Duration(size)*100); return nil })

			shares := s.stop().ofType("share")
			if len(shares) != size-leftOut || s.Stats().Drops["members_left_out"] != uint64(leftOut) {
				t.Errorf("of %d members, %d have a share: %+v", size, len(shares), s.Stats())
			}
			for _, share := range shares {
				if nanos(share, attr.BatchShare) != 100 || share.SpanContext.TraceState().String() != "ot=th:8" {
					t.Fatalf("one of %d members has %v, and the state %q", size, share.Attributes, share.SpanContext.TraceState())
				}
			}
		}
	})
}

func TestDoneSendsTheRollup(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		members := []otelgpu.Member{{SpanContext: capturetest.Request(1), Phase: "decode"}, {SpanContext: capturetest.Request(2), Phase: "decode"}}
		step := func() {
			_ = otelgpu.DoBatch(t.Context(), members, func() error { gpu.Kernel("gemv", microsecond); return nil })
		}
		step()
		otelgpu.Done(trace.ContextWithSpanContext(t.Context(), capturetest.Request(1)))
		capturetest.WaitFor(t, "the first request's roll-up", func() bool {
			step() // The request goes on, so only Done can have ended a roll-up.
			return len(s.spans().under(capturetest.Request(1))) > 0
		})
		if got, stats := s.spans().under(capturetest.Request(1)).only(t), s.Stats(); value(got, attr.ScopeCount).AsInt64() != 1 || stats.Shares.Pending == 0 {
			t.Errorf("the roll-up has %v, and the account is %+v", got.Attributes, stats)
		}
		s.stop()
	})
}

func TestLabelsComeFromOptionsAndListedBaggage(t *testing.T) {
	t.Setenv("OTELGPU_BAGGAGE_LABELS", "tenant, model")
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		s := start(t)
		bag, _ := baggage.Parse("tenant=acme,model=chosen-by-caller,user=private")
		first := trace.ContextWithSpanContext(baggage.ContextWithBaggage(t.Context(), bag), capturetest.Request(1))
		work := func() error { gpu.Kernel("k", microsecond); return nil }
		_ = otelgpu.Do(first, work, otelgpu.Labeled("model", "llama"))
		members := []otelgpu.Member{otelgpu.MemberOf(trace.ContextWithSpanContext(first, capturetest.Request(2))), {SpanContext: capturetest.Request(3)}}
		_ = otelgpu.DoBatch(trace.ContextWithSpanContext(first, capturetest.Request(4)), members, work, otelgpu.Labeled("zone", "a"))

		all := s.stop()
		for n, want := range map[int]string{1: "model=llama tenant=acme", 2: "model=chosen-by-caller tenant=acme zone=a", 3: "zone=a", 4: "zone=a"} {
			var got []string
			for _, span := range all.under(capturetest.Request(n)) {
				for _, a := range span.Attributes {
					if key, ok := strings.CutPrefix(string(a.Key), attr.LabelPrefix); ok {
						got = append(got, fmt.Sprint(key, "=", a.Value.AsString()))
					}
				}
			}
			if strings.Join(got, " ") != want {
				t.Errorf("request %d has the labels %q, want %q", n, got, want)
			}
		}
	})
}
