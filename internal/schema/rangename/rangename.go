// Package rangename writes and reads the trace contexts in a range's name:
//
//	decode traceparent=00-<trace id>-<span id>-01;weight=3 traceparent=…
//
// It is how any language joins a trace with no library.
package rangename

import (
	"context"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
)

const (
	contextPrefix = "traceparent="
	weightPrefix  = ";weight="

	// Nobody is the word for work that is no request's, not even that of a range around it.
	Nobody = contextPrefix + "none"
)

// Format returns name followed by a word for each member with a valid context.
func Format(name string, members ...activity.Member) string {
	words := make([]string, 0, 1+len(members))
	if name != "" {
		words = append(words, name)
	}
	for _, member := range members {
		sc := member.SpanContext
		if !sc.IsValid() {
			continue
		}
		word := contextPrefix + "00-" + sc.TraceID().String() + "-" + sc.SpanID().String() + "-" + sc.TraceFlags().String()
		if member.Weight > 1 {
			word += weightPrefix + strconv.FormatUint(member.Weight, 10)
		}
		words = append(words, word)
	}
	return strings.Join(words, " ")
}

// Parse splits a range's name into the name to show and the contexts it names.
// A malformed context stays in the shown name, and is counted in bad.
func Parse(name string) (shown string, members []activity.Member, bad int) {
	if !strings.Contains(name, contextPrefix) {
		return name, nil, 0
	}
	var kept []string
	for word := range strings.FieldsSeq(name) {
		if text, ok := strings.CutPrefix(word, contextPrefix); ok {
			if member, ok := parseMember(text); ok || word == Nobody {
				members = append(members, member)
				continue
			}
			bad++
		}
		kept = append(kept, word)
	}
	if members == nil {
		return name, nil, bad
	}
	return strings.Join(kept, " "), members, bad
}

func parseMember(text string) (member activity.Member, ok bool) {
	text, weight, weighted := strings.Cut(text, weightPrefix)
	if weighted {
		var err error
		if member.Weight, err = strconv.ParseUint(weight, 10, 64); err != nil {
			return member, false
		}
	}
	member.SpanContext = ParseTraceparent(text)
	return member, member.SpanContext.IsValid()
}

// ParseTraceparent reads a W3C traceparent. The result is not valid if the text is not.
func ParseTraceparent(text string) trace.SpanContext {
	ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{"traceparent": text})
	return trace.SpanContextFromContext(ctx)
}
