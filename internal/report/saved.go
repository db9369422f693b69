package report

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
)

// ErrNotSaved means that a file is not a JSON report.
var ErrNotSaved = errors.New("not a JSON report")

// Saved is the part of a JSON report that a comparison needs.
type Saved struct {
	Profiles []analysis.Profile
	Warnings []string
}

// ReadSaved reads what WriteJSON wrote, with its keys in any order. It gives up on a
// recording, with ErrNotSaved, before it has read the events.
func ReadSaved(r io.Reader) (*Saved, error) {
	// Windows PowerShell adds a byte order mark, or writes UTF-16, when output is redirected.
	decoder := json.NewDecoder(transform.NewReader(r, unicode.BOMOverride(transform.Nop)))
	if first, _ := decoder.Token(); first != json.Delim('{') {
		return nil, ErrNotSaved
	}
	var saved jsonReport
	fields := map[any]any{"version": &saved.Version, "profiles": &saved.Profiles, "warnings": &saved.Warnings}
	isReport := false
	for {
		key, err := decoder.Token()
		if key == json.Delim('}') {
			break
		}
		if key == "traceEvents" {
			return nil, ErrNotSaved
		}
		isReport = isReport || slices.Contains([]json.Token{"devices", "findings", "profiles"}, key)
		if err == nil {
			var field any = new(json.RawMessage)
			if fields[key] != nil {
				field = fields[key]
			}
			err = decoder.Decode(field)
		}
		if err != nil && isReport {
			return nil, fmt.Errorf("the report is damaged or cut short: %w", err)
		} else if err != nil {
			return nil, ErrNotSaved
		}
	}
	switch {
	case !isReport:
		return nil, ErrNotSaved
	case saved.Version != jsonVersion:
		return nil, fmt.Errorf("the report has version %d, and this otelgpu reads version %d", saved.Version, jsonVersion)
	case saved.Profiles == nil:
		return nil, errors.New(`the report has no "profiles", which a comparison needs; keep all that --json writes`)
	}
	return &Saved{mapped(saved.Profiles, jsonProfile.profile), saved.Warnings}, nil
}

func (p jsonPart) part() analysis.Part {
	return analysis.Part{Name: p.Name, Estimate: analysis.Estimate{Mean: float64(p.Mean), Error: float64(p.Error)}}
}

func (p jsonProfile) profile() analysis.Profile {
	return analysis.Profile{
		Name: p.Name, Steps: p.Steps, Time: p.part().Estimate,
		Kernels: mapped(p.Kernels, jsonPart.part), Operators: mapped(p.Operators, jsonPart.part), Idle: mapped(p.Idle, jsonPart.part),
	}
}
