// Package storetest replays recordings for tests.
package storetest

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// Replay joins all batches of a process into one. It fails the test if they break
// a promise of package activity.
func Replay(tb testing.TB, p *eventstore.Process) *activity.Batch {
	tb.Helper()
	all := &activity.Batch{Watermark: math.MinInt64}
	launches := map[uint64]int64{}
	for b := range p.Batches() {
		if size := max(len(b.Ops), len(b.Calls), len(b.Ranges), len(b.Allocations)); size > eventstore.BatchLimit {
			tb.Fatalf("a batch has %d events of one type", size)
		}
		times := []int64{b.Watermark}
		for _, call := range b.Calls {
			if _, ok := launches[call.Correlation]; !ok && call.Correlation != 0 {
				launches[call.Correlation] = call.Start
			}
			times = append(times, call.Start)
		}
		for _, op := range b.Ops {
			if launch, ok := launches[op.Correlation]; ok {
				times = append(times, launch)
			}
		}
		for _, event := range b.Ranges {
			times = append(times, event.Time)
		}
		if earliest := slices.Min(times); earliest < all.Watermark {
			tb.Fatalf("time %d came after watermark %d", earliest, all.Watermark)
		}
		all.Watermark = b.Watermark
		all.Ops, all.Calls = append(all.Ops, b.Ops...), append(all.Calls, b.Calls...)
		all.Ranges, all.Allocations = append(all.Ranges, b.Ranges...), append(all.Allocations, b.Allocations...)
		all.Devices, all.Losses = append(all.Devices, b.Devices...), append(all.Losses, b.Losses...)
	}
	if all.Watermark <= p.Last {
		tb.Fatalf("the last watermark %d does not pass the last event, at %d", all.Watermark, p.Last)
	}
	return all
}

// Lines describes each process and event in a line, with times from origin.
func Lines(tb testing.TB, rec *eventstore.Recording, origin int64) []string {
	tb.Helper()
	var lines []string
	add := func(attributes []attribute.KeyValue, format string, args ...any) {
		words := strings.Fields(fmt.Sprintf(format, args...))
		for _, kv := range attributes {
			words = append(words, string(kv.Key)+"="+kv.Value.String())
		}
		lines = append(lines, strings.Join(words, " "))
	}
	for _, p := range rec.Processes {
		add(p.Attributes, "process")
		all := Replay(tb, p)
		for _, d := range all.Devices {
			add(nil, "device %d %s %s", d.ID, d.Model, d.UUID)
		}
		for _, r := range all.Ranges {
			kind := []string{"push", "pop", "start", "end", "mark"}[r.Kind]
			add(r.Attributes, "%s #%d at %d thread %d %s %s %s", kind, r.ID, r.Time-origin, r.Thread, r.Name,
				unlessZero("domain", r.Domain), unlessZero("step", r.Scope != nil && r.Scope.Step))
		}
		for _, c := range all.Calls {
			add(nil, "call %d %d-%d thread %d %s %s", c.Correlation, c.Start-origin, c.End-origin, c.Thread, c.Name, unlessZero("status", c.Status))
		}
		for _, op := range all.Ops {
			add(op.Attributes, "%v %d %d-%d on %d/%d %s", op.Kind, op.Correlation, op.Start-origin, op.End-origin, op.Device, op.Stream, strings.Join([]string{
				op.Name, unlessZero("grid", op.Grid), unlessZero("block", op.Block), unlessZero("registers", op.Registers),
				unlessZero("shared", op.SharedMemory), unlessZero("bytes", op.Bytes), unlessZero("direction", op.Direction),
				unlessZero("pageable", op.Pageable), unlessZero("migration", op.Migration), unlessZero("graph", op.GraphID),
			}, " "))
		}
		for _, a := range all.Allocations {
			add(nil, "allocation %d at %d on %d %s %s", a.Bytes, a.Time-origin, a.Device, unlessZero("thread", a.Thread), unlessZero("call", a.Correlation))
		}
		for _, loss := range all.Losses {
			add(nil, "loss %s %d", loss.Reason, loss.Count)
		}
	}
	return lines
}

func unlessZero[T comparable](name string, value T) string {
	var zero T
	if value == zero {
		return ""
	}
	return fmt.Sprintf("%s=%v", name, value)
}

// WantWarnings checks that each warning holds the text given for it.
func WantWarnings(tb testing.TB, rec *eventstore.Recording, want ...string) {
	tb.Helper()
	if !slices.EqualFunc(rec.Warnings, want, strings.Contains) {
		tb.Errorf("warnings are %q, want them to hold %q", rec.Warnings, want)
	}
}
