// Package rangename writes and reads the scope that a range's name describes:
//
//	step batch.id=e0.812 label.model=llama traceparent=00-<trace id>-<span id>-01;weight=3;phase=decode traceparent=…
//
// It is how any language joins a trace with no library. docs/other-processes.md has the
// grammar, and internal/live/capture/event.h must find the same words.
package rangename

import (
	"slices"

	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

const (
	contextPrefix = "traceparent="
	batchPrefix   = "batch.id="
	labelPrefix   = "label."
	noContext     = "none"

	// Nobody is the word for work that is no request's, not even that of a range around it.
	Nobody = contextPrefix + noContext
)

// The limits on what a scope says. Callers of a service choose some of these values.
const (
	MaxMembers = 1 << 14
	MaxWeight  = 1 << 40 // keeps the sum of all weights within 64 bits

	MaxLabels          = 8
	MaxKeyBytes        = 64  // also of a phase
	MaxValueBytes      = 128 // also of a batch's id
	MaxTraceStateBytes = 256

	maxLeftOutPhases = 8
)

// WeightOf returns the weight with which a member counts.
func WeightOf(m *activity.Member) uint64 { return min(max(m.Weight, 1), MaxWeight) }

// Clip cuts text to one byte over a limit. That bounds what is carried, and still lets
// the mapper see, and count, that the text was too long.
func Clip(text string, limit int) string { return text[:min(len(text), limit+1)] }

// ClipLabels is Clip for a list of labels.
func ClipLabels(labels []activity.Label) []activity.Label {
	return labels[:min(len(labels), 2*MaxLabels)] // Some may replace others.
}

// TraceStateOf returns what spans under parent inherit. Of a long state only
// OpenTelemetry's own entry is kept.
func TraceStateOf(parent trace.SpanContext) trace.TraceState {
	state, length := parent.TraceState(), 0
	state.Walk(func(key, value string) bool {
		length += len(key) + len(value) + 2
		return true
	})
	if length <= MaxTraceStateBytes {
		return state
	}
	if own := state.Get("ot"); own != "" {
		state, _ = trace.TraceState{}.Insert("ot", own)
		return state
	}
	return trace.TraceState{}
}

// LeftOut stands for the members that a batch has no room for: one member with no trace
// for each phase. They still take their share, so the others are not charged for them.
type LeftOut struct {
	Members []activity.Member
	Count   int
}

// Add leaves a member out.
func (l *LeftOut) Add(m *activity.Member) {
	if m.Done {
		return
	}
	phase := Clip(m.Phase, MaxKeyBytes)
	find := func() int {
		return slices.IndexFunc(l.Members, func(other activity.Member) bool { return other.Phase == phase })
	}
	if find() < 0 && len(l.Members) >= maxLeftOutPhases {
		phase = ""
	}
	if find() < 0 {
		l.Members = append(l.Members, activity.Member{Phase: phase})
	}
	l.Members[find()].Weight += WeightOf(m)
	l.Count++
}
