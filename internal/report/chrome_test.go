package report_test

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/mapperhook"
	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/report/reporttest"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// A ledger describes each operation that passes, with its launch and the range around that.
type ledger struct {
	processes map[*resource.Resource]map[trace.SpanID]ledgerEntry
}

type ledgerEntry struct {
	text      string
	parent    trace.SpanID
	operation bool
}

func (l *ledger) add(s *spanmap.Span) {
	entry := ledgerEntry{text: fmt.Sprintf("%q %d-%d", s.Name, s.Start, s.End), parent: s.ParentID}
	for _, a := range s.Attributes {
		switch key := string(a.Key); {
		case a.Key == attr.ScopeKind && a.Value.AsString() == attr.ScopeWindow:
			return
		case a.Key == attr.OpCount:
			entry.operation = true
		case a.Key == attr.Type, a.Key == attr.CorrelationID, a.Key == attr.DeviceID, a.Key == attr.StreamID, a.Key == attr.GraphID,
			strings.HasPrefix(key, "gpu.kernel."), strings.HasPrefix(key, "gpu.memcpy."), strings.HasPrefix(key, "gpu.op."),
			strings.HasPrefix(key, "gpu.nccl."):
			entry.text += fmt.Sprintf(" %s=%q", key, a.Value.String())
		}
	}
	if l.processes == nil {
		l.processes = map[*resource.Resource]map[trace.SpanID]ledgerEntry{}
	}
	if l.processes[s.Resource] == nil {
		l.processes[s.Resource] = map[trace.SpanID]ledgerEntry{}
	}
	l.processes[s.Resource][s.SpanID] = entry
}

// operations returns a sorted list for each process that has any.
func (l *ledger) operations() [][]string {
	var all [][]string
	for _, spans := range l.processes {
		var list []string
		for _, e := range spans {
			if e.operation {
				launch := spans[e.parent]
				list = append(list, e.text+" < "+launch.text+" < "+spans[launch.parent].text)
			}
		}
		if slices.Sort(list); len(list) > 0 {
			all = append(all, list)
		}
	}
	slices.SortFunc(all, slices.Compare)
	return all
}

func mapRecording(rec *eventstore.Recording, collector *analysis.Collector, emit func(*spanmap.Span)) {
	for _, p := range rec.Processes {
		m := spanmap.New(emit, mapperhook.WithSink(collector.NewSink()).(spanmap.Option),
			spanmap.WithDetail(spanmap.DetailAll), spanmap.WithResource(resource.NewSchemaless(p.Attributes...)))
		for batch := range p.Batches() {
			m.Add(batch)
		}
		m.Close()
	}
}

// roundTrip writes the records of source as a Chrome trace, and checks that importing that changes no operation.
func roundTrip(t *testing.T, source func(*analysis.Collector, func(*spanmap.Span))) (chrome []byte, operations [][]string) {
	t.Helper()
	var before, after ledger
	collector := analysis.NewCollector(analysis.Options{Timeline: true})
	source(collector, before.add)
	r := report.Report{Result: collector.Result()}
	var out bytes.Buffer
	if err := r.WriteChrome(&out); err != nil {
		t.Fatal(err)
	}
	rec, err := recording.Read(t.Context(), bytes.NewReader(out.Bytes()), nil)
	if err != nil {
		t.Fatal(err)
	}
	mapRecording(rec, analysis.NewCollector(analysis.Options{}), after.add)
	want, got := before.operations(), after.operations()
	if !slices.EqualFunc(want, got, slices.Equal) {
		t.Errorf("operations changed, -before +after:\n%.3000s", gocmp.Diff(want, got))
	}
	if len(want) > 0 && len(rec.Warnings) > 0 {
		t.Errorf("the importer warns: %q", rec.Warnings)
	}
	return out.Bytes(), want
}

// awkward has a launch of each kind, and all that overlaps without nesting.
func awkward(pid, offset int64) *reporttest.Process {
	p := reporttest.NewProcess(pid)
	p.Ranges = append(p.Ranges, activity.RangeEvent{Kind: activity.Start, Time: 500, Thread: 1, ID: 1000, Name: "started"})
	end := p.Range(1, 1000+offset, "pushed", nil, func(now int64) int64 {
		p.Ranges = append(p.Ranges, activity.RangeEvent{Kind: activity.End, Time: now + 7000, Thread: 1, ID: 1000})
		now = p.Launch(1, now, activity.Op{Kind: activity.Graph, GraphID: 3}, 30_001)
		now = p.Launch(1, now, activity.Op{Kind: activity.Memset, Bytes: 64}, 0)
		now = p.Launch(1, now, activity.Op{Kind: activity.Memcpy, Direction: activity.DeviceToHost, Pageable: true, Bytes: 1 << 40}, 999)
		now = p.Launch(1, now, activity.Op{Kind: activity.Memcpy}, 1)
		node := reporttest.Kernel("_Z4nodeIfEvPT_")
		node.GraphID, node.Device = 4, 1
		node.Attributes = []attribute.KeyValue{attr.NCCLCollective.String("allreduce"), attr.RangePayload.Float64(math.NaN())}
		return p.Launch(1, now, node, 10_000)
	})
	sibling := p.Ops[len(p.Ops)-1]
	sibling.Start, sibling.End = sibling.Start+5000, sibling.End+5000
	p.Ops = append(p.Ops, sibling, activity.Op{Name: "no launch", Device: 2, Start: end, End: end + 7, Correlation: 1 << 40})
	return p
}

func emitAll(processes ...*reporttest.Process) func(*analysis.Collector, func(*spanmap.Span)) {
	return func(collector *analysis.Collector, emit func(*spanmap.Span)) {
		for _, p := range processes {
			p.Map(collector, emit)
		}
	}
}

func TestChromeRoundTrip(t *testing.T) {
	for name, c := range map[string]struct {
		processes  []*reporttest.Process
		operations int
	}{
		"nothing":       {},
		"service":       {[]*reporttest.Process{reporttest.NewProcess(42).Serve(4, 3)}, 44},
		"steps":         {[]*reporttest.Process{training(3)}, 2},
		"hostile names": {[]*reporttest.Process{reporttest.NewProcess(1).Misname()}, len(reporttest.HostileNames)},
		"awkward":       {[]*reporttest.Process{awkward(1, 0)}, 7},
		"clashing ids":  {[]*reporttest.Process{awkward(1, 0), awkward(1, 1), awkward(2, 2)}, 21},
	} {
		t.Run(name, func(t *testing.T) {
			chrome, operations := roundTrip(t, emitAll(c.processes...))
			if len(operations) != len(c.processes) || len(slices.Concat(operations...)) != c.operations {
				t.Errorf("%d operations in %d processes, want %d in %d", len(slices.Concat(operations...)), len(operations), c.operations, len(c.processes))
			}
			checkForPerfetto(t, chrome)
		})
	}
}

func TestChromeRoundTripOfRecordings(t *testing.T) {
	for _, names := range [][]string{
		{"kineto/dlrm-rank0.json.gz", "kineto/dlrm-rank1.json.gz"}, // clashing ids, whole microseconds
		{"kineto/rtx5080-cuda-graph.json"},
		{"kineto/b200-llm-eager.json.gz"}, // kernels that overlap on a stream
		{"nsys/2025.5-graph-trace.sqlite", "nsys/2024.6-nvfuser-nvtx.sqlite"},
	} {
		t.Run(filepath.Base(names[0]), func(t *testing.T) {
			chrome, operations := roundTrip(t, func(collector *analysis.Collector, emit func(*spanmap.Span)) {
				for _, name := range names {
					rec, err := recording.ReadFile(t.Context(), testenv.Corpus(t, "recordings", name), nil)
					if err != nil {
						t.Fatal(err)
					}
					mapRecording(rec, collector, emit)
				}
			})
			if len(operations) != len(names) {
				t.Errorf("%d processes have operations, want %d", len(operations), len(names))
			}
			checkForPerfetto(t, chrome)
		})
	}
}

type chromeEvent struct {
	Ph, Cat, Name, Bp string
	Pid, Tid, ID      int64
	Ts, Dur           json.Number
	Args              struct{ Correlation *uint64 }
}

func nanoseconds(t *testing.T, micros json.Number) int64 {
	ns, err := json.Number(strings.Replace(string(micros), ".", "", 1)).Int64()
	if err != nil {
		t.Fatal(err)
	}
	return ns
}

// checkForPerfetto wants slices that nest on each track, and an arrow from its call to each operation that has one.
func checkForPerfetto(t *testing.T, chrome []byte) {
	t.Helper()
	var file struct{ TraceEvents []chromeEvent }
	if err := json.Unmarshal(chrome, &file); err != nil {
		t.Fatal(err)
	}
	type point struct{ pid, tid, time int64 }
	type correlated struct {
		point
		id uint64
	}
	tracks := map[point][][2]int64{}
	arrows := map[int64][]point{}
	calls, operations, launched := map[correlated]bool{}, map[point][]uint64{}, map[uint64]bool{}
	for _, e := range file.TraceEvents {
		at := point{e.Pid, e.Tid, nanoseconds(t, e.Ts)}
		switch {
		case e.Ph == "s" || e.Ph == "f" && e.Bp == "e":
			arrows[e.ID] = append(arrows[e.ID], at)
		case e.Ph != "X":
		default:
			track := point{pid: e.Pid, tid: e.Tid}
			tracks[track] = append(tracks[track], [2]int64{at.time, at.time + nanoseconds(t, e.Dur)})
			if id := e.Args.Correlation; strings.HasPrefix(e.Cat, "cuda_") {
				calls[correlated{at, *id}], launched[*id] = true, true
			} else if id != nil {
				operations[at] = append(operations[at], *id)
			}
		}
	}

	for track, spans := range tracks {
		slices.SortFunc(spans, func(a, b [2]int64) int { return cmp.Or(cmp.Compare(a[0], b[0]), cmp.Compare(b[1], a[1])) })
		var open []int64
		for _, span := range spans {
			open = slices.DeleteFunc(open, func(end int64) bool { return end <= span[0] })
			if len(open) > 0 && slices.Min(open) < span[1] {
				t.Fatalf("on %v, %v overlaps another without nesting", track, span)
			}
			open = append(open, span[1])
		}
	}
	for ends := range maps.Values(arrows) {
		at := -1
		if len(ends) == 2 {
			at = slices.IndexFunc(operations[ends[1]], func(id uint64) bool { return calls[correlated{ends[0], id}] })
		}
		if at < 0 {
			t.Fatalf("the arrow %v does not join a call to its operation", ends)
		}
		operations[ends[1]] = slices.Delete(operations[ends[1]], at, at+1)
	}
	// An operation with no launch may share its id with a call of another process.
	if processes := bytes.Count(chrome, []byte(`"otelgpu pid":`)); processes == 0 {
		for at, ids := range operations {
			if slices.ContainsFunc(ids, func(id uint64) bool { return launched[id] }) {
				t.Errorf("no arrow leads to %v", at)
			}
		}
	}
}
