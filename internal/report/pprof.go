package report

import (
	"io"

	"github.com/google/pprof/profile"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// WritePprof writes device time by stack of ranges, with the operation as the innermost
// frame, for go tool pprof and for flame graphs.
func (r *Report) WritePprof(w io.Writer) error {
	p := &profile.Profile{
		SampleType:        []*profile.ValueType{{Type: "operations", Unit: "count"}, {Type: "gpu", Unit: "nanoseconds"}},
		DefaultSampleType: "gpu",
		TimeNanos:         r.Times.Start,
		DurationNanos:     r.Times.Duration(),
		Comments:          r.notices(),
		// With its functions named, pprof does not look for a binary to take symbols from.
		Mapping: []*profile.Mapping{{ID: 1, File: safetext.Clean(r.Title), HasFunctions: true}},
	}
	locations := map[string]*profile.Location{}
	add := func(total analysis.OpTotal, names ...string) {
		sample := &profile.Sample{Value: []int64{int64(total.Count), total.Time}}
		for _, name := range names {
			if locations[name] == nil {
				// A SystemName would make pprof demangle the name, and cut off all in brackets.
				function := &profile.Function{ID: uint64(len(locations) + 1), Name: safetext.Clean(name)}
				locations[name] = &profile.Location{ID: function.ID, Mapping: p.Mapping[0], Line: []profile.Line{{Function: function}}}
				p.Function, p.Location = append(p.Function, function), append(p.Location, locations[name])
			}
			sample.Location = append(sample.Location, locations[name])
		}
		p.Sample = append(p.Sample, sample)
	}
	for _, s := range r.Samples {
		add(s.OpTotal, append([]string{s.Operation}, s.Ranges()...)...)
	}
	if r.OtherSamples.Count > 0 {
		add(r.OtherSamples, "(other stacks)")
	}
	return p.Write(w)
}
