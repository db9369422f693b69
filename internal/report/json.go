package report

import (
	"encoding/json"
	"io"
	"math"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/idle"
)

// jsonVersion changes only if a key changes its meaning. New keys do not change it.
const jsonVersion = 1

// jsonReport is the JSON report, whose keys docs/reports.md describes. Times are nanoseconds.
// A value that is unknown is left out, but a list is there even if it is empty.
type jsonReport struct {
	Version   int               `json:"version"`
	Title     string            `json:"title,omitempty"`
	Devices   []jsonDevice      `json:"devices"`
	Findings  []jsonFinding     `json:"findings"`
	Steps     []jsonStep        `json:"steps"`
	Requests  []jsonRequest     `json:"requests"`
	Kernels   []jsonTotal       `json:"kernels"`
	Copies    []jsonTotal       `json:"copies"`
	Operators []jsonOperator    `json:"operators"`
	Calls     []jsonTotal       `json:"calls"`
	Usage     []jsonUsage       `json:"usage"`
	Profiles  []jsonProfile     `json:"profiles"`
	Anomalies map[string]uint64 `json:"anomalies"`
	Warnings  []string          `json:"warnings"`
}

type jsonProcess struct {
	Rank *int64 `json:"rank,omitempty"`
	PID  *int64 `json:"pid,omitempty"`
}

func newJSONProcess(p analysis.Process) jsonProcess {
	return jsonProcess{ifKnown(p.Rank, p.HasRank), ifKnown(p.PID, p.HasPID)}
}

func ifKnown(value int64, known bool) *int64 {
	if !known {
		return nil
	}
	return &value
}

type jsonDevice struct {
	jsonProcess
	Device     uint32           `json:"device"`
	Model      string           `json:"model,omitempty"`
	Window     int64            `json:"window_ns"`
	Busy       int64            `json:"busy_ns"`
	Collective int64            `json:"collective_ns"`
	Exposed    int64            `json:"exposed_collective_ns"`
	Wait       *int64           `json:"collective_wait_ns,omitempty"`
	Blocked    *int64           `json:"blocked_ns,omitempty"`
	Idle       map[string]int64 `json:"idle_causes_ns"`
}

type jsonFinding struct {
	Kind analysis.FindingKind `json:"kind"`
	jsonProcess
	Device uint32 `json:"device"`
	Time   int64  `json:"time_ns"`
	Text   string `json:"text"`
}

type jsonStep struct {
	Name string `json:"name"`
	jsonProcess
	TraceID  string `json:"trace_id"`
	Duration int64  `json:"duration_ns"`
	Time     int64  `json:"time_ns"`
	Busy     int64  `json:"busy_ns"`
	Wait     int64  `json:"wait_ns,omitempty"`
}

type jsonRequest struct {
	Name string `json:"name"`
	jsonProcess
	TraceID string `json:"trace_id"`
	Busy    int64  `json:"busy_ns"`
	Blocked int64  `json:"blocked_ns"`
	Idle    int64  `json:"idle_ns"`
}

type jsonTotal struct {
	Name  string `json:"name"`
	Count uint64 `json:"count"`
	Time  int64  `json:"time_ns"`
	Bytes int64  `json:"bytes,omitempty"`
}

func newJSONTotal(name string, t analysis.OpTotal) jsonTotal {
	return jsonTotal{name, t.Count, t.Time, t.Bytes}
}

type jsonOperator struct {
	Name       string `json:"name"`
	Count      uint64 `json:"count"`
	Operations uint64 `json:"operations"`
	Time       int64  `json:"time_ns"`
	Nested     int64  `json:"nested_time_ns"`
	Host       int64  `json:"host_time_ns"`
}

type jsonUsage struct {
	Name   string            `json:"name,omitempty"`
	Labels map[string]string `json:"labels"`
	Phase  string            `json:"phase,omitempty"`
	Time   int64             `json:"time_ns"`
}

type jsonProfile struct {
	jsonPart
	Steps     int64      `json:"steps"`
	Kernels   []jsonPart `json:"kernels"`
	Operators []jsonPart `json:"operators"`
	Idle      []jsonPart `json:"idle"`
}

type jsonPart struct {
	Name  string `json:"name"`
	Mean  int64  `json:"mean_ns"`
	Error int64  `json:"error_ns"`
}

func newJSONPart(p analysis.Part) jsonPart {
	return jsonPart{p.Name, int64(math.Round(p.Mean)), int64(math.Round(p.Error))}
}

// mapped never returns nil, which JSON would write as null.
func mapped[From, To any](list []From, convert func(From) To) []To {
	converted := make([]To, len(list))
	for i, item := range list {
		converted[i] = convert(item)
	}
	return converted
}

// WriteJSON writes the report for programs to read.
func (r *Report) WriteJSON(w io.Writer) error {
	out := jsonReport{
		Version: jsonVersion, Title: r.Title,
		Devices: mapped(r.Devices, newJSONDevice),
		Findings: mapped(r.Findings, func(f analysis.Finding) jsonFinding {
			return jsonFinding{f.Kind, newJSONProcess(f.Device.Process), f.Device.ID, f.Time, r.describeFinding(f).String()}
		}),
		Steps: mapped(r.Steps, func(s analysis.Step) jsonStep {
			return jsonStep{s.Name, newJSONProcess(s.Device.Process), s.TraceID.String(), s.Duration, s.Time, s.Busy, s.Wait}
		}),
		Requests: mapped(r.Ranking.Requests(), func(s analysis.Scope) jsonRequest {
			return jsonRequest{scopeName(s), newJSONProcess(s.Device.Process), s.TraceID.String(), s.Busy, s.Blocked, s.Idle}
		}),
		Kernels: r.jsonKernels(),
		Copies:  mapped(r.Transfers, func(t analysis.Transfer) jsonTotal { return newJSONTotal(transferName(t.TransferKind), t.OpTotal) }),
		Operators: mapped(r.Operators, func(o analysis.Operator) jsonOperator {
			return jsonOperator{o.Name, o.Host.Count, o.Own.Count, o.Own.Time, o.Nested, o.Host.Time}
		}),
		Calls: mapped(r.Calls, func(c analysis.Call) jsonTotal { return newJSONTotal(c.Name, c.OpTotal) }),
		Usage: r.jsonUsage(),
		Profiles: mapped(r.Profiles, func(p analysis.Profile) jsonProfile {
			time := newJSONPart(analysis.Part{Name: p.Name, Estimate: p.Time})
			return jsonProfile{time, p.Steps, mapped(p.Kernels, newJSONPart), mapped(p.Operators, newJSONPart), mapped(p.Idle, newJSONPart)}
		}),
		Anomalies: map[string]uint64{},
		Warnings:  append([]string{}, slices.Concat(r.Warnings, r.notices())...),
	}
	for _, row := range anomalyRows(r.Anomalies) {
		out.Anomalies[string(row.Reason)] = row.count
	}
	return writeIndented(w, out)
}

func writeIndented(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

func newJSONDevice(d analysis.Device) jsonDevice {
	use, causes := d.Use, map[string]int64{}
	for cause, time := range use.IdleCauses {
		causes[idle.Cause(cause).String()] = time
	}
	causes["queued"], causes["no_request"], causes["unknown"] = use.Queued, use.WithoutWork, use.Unexplained()
	return jsonDevice{
		newJSONProcess(d.Process), d.ID, d.Model, use.Window, use.Busy, use.Collective, use.Exposed,
		ifKnown(use.Wait, use.HasWait), ifKnown(d.Blocked, d.Scopes > 0), causes,
	}
}

func (r *Report) jsonKernels() []jsonTotal {
	families, rest := r.TopFamilies(len(r.Kernels))
	kernels := mapped(families, func(k analysis.Kernel) jsonTotal { return newJSONTotal(k.Name, k.OpTotal) })
	if !rest.IsEmpty() {
		kernels = append(kernels, newJSONTotal("(other kernels)", rest.Total))
	}
	return kernels
}

func (r *Report) jsonUsage() []jsonUsage {
	usage := mapped(r.Usage.Accounts, func(u correlate.Usage) jsonUsage {
		labels := map[string]string{}
		for _, label := range u.Account.Labels {
			labels[label.Key] = label.Value
		}
		return jsonUsage{u.Account.Name, labels, u.Account.Phase, u.Time}
	})
	if r.Usage.Other > 0 {
		usage = append(usage, jsonUsage{Name: "(other accounts)", Labels: map[string]string{}, Time: r.Usage.Other})
	}
	return usage
}
