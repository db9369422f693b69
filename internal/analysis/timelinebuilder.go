package analysis

import (
	"cmp"
	"encoding/binary"
	"iter"
	"maps"
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/sdk/resource"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/spanattr"
)

const (
	// keptBlockers is more than a span links to, since the page marks the work of each.
	keptBlockers = 8

	// maxTableBytes caps what events share, which only grows large when most events have
	// a name or attributes of their own.
	maxTableBytes = 256 << 20

	// These are about what each thing takes beside its text, here and when a report is written.
	templateBytes, nameBytes, attributeBytes, summaryBytes = 500, 300, 200, 1000
)

type trackKey struct {
	process *resource.Resource
	TrackID
}

// Several scopes may have one trace.
type scopeKey struct {
	trace  trace.TraceID
	serial uint32
}

// A timelineBuilder keeps the first events, as far as it has room. It only ever appends,
// so a Timeline can share its arrays.
type timelineBuilder struct {
	maxEvents  int
	omitted    uint64
	tableBytes int

	events     []Event
	summaries  map[SummaryID]int
	tracks     table[trackKey]
	scopes     table[scopeKey]
	templates  table[Template]
	names      table[*correlate.Name]
	attributes table[attribute.KeyValue]
}

// A table numbers distinct values.
type table[T comparable] struct {
	values []T
	index  map[T]uint32
}

func (t *table[T]) intern(value T) (index uint32, added bool) {
	if index, ok := t.index[value]; ok {
		return index, false
	}
	if t.index == nil {
		t.index = map[T]uint32{}
	}
	index = uint32(len(t.values))
	t.index[value] = index
	t.values = append(t.values, value)
	return index, true
}

func newTimelineBuilder(maxEvents int) *timelineBuilder {
	return &timelineBuilder{maxEvents: maxEvents, summaries: map[SummaryID]int{}}
}

func threadTrack(thread int64) TrackID {
	if thread == 0 {
		return TrackID{Kind: NoThreadTrack}
	}
	return TrackID{Kind: ThreadTrack, ID: thread}
}

func named(name *correlate.Name) correlate.OpSpec { return correlate.OpSpec{Name: name} }

func (b *timelineBuilder) addOperation(op *operation) {
	e := Event{Start: op.Start, End: op.End, Correlation: op.Correlation, parentID: op.Owner.Span}
	if op.Call != nil {
		e.Launched, e.LaunchDelay, e.parentID = true, op.Start-op.Call.Start, op.Call.ID
	}
	b.add(op.Owner.Scope, TrackID{StreamTrack, op.Device.ID, int64(op.Stream)}, e,
		Template{Kind: OperationEvent, OpSpec: *op.OpSpec, Method: op.Owner.Method, Bytes: int64(op.Bytes)}, op.Attributes())
}

func (b *timelineBuilder) addCall(c *correlate.Call) {
	b.add(c.Owner.Scope, threadTrack(c.Thread),
		Event{Start: c.Start, End: c.End, Correlation: c.Correlation, id: c.ID, parentID: cmp.Or(c.CallerID, c.Owner.Span)},
		Template{Kind: CallEvent, OpSpec: named(c.Name), Thread: c.Thread, Status: c.Status}, nil)
}

func rangeTemplate(r *correlate.Range) Template {
	return Template{Kind: RangeEvent, OpSpec: named(r.Name), Thread: r.Thread, Segment: r.Segment, Unclosed: r.Unclosed}
}

func (b *timelineBuilder) addRange(r *correlate.Range) {
	e := Event{Start: r.Start, End: r.End, id: r.ID, parentID: r.Owner.Span}
	b.add(r.Owner.Scope, threadTrack(r.Thread), e, rangeTemplate(r), r.Attributes)
}

func (b *timelineBuilder) addScopeRange(s *correlate.Scope) {
	r, template := &s.Range, rangeTemplate(&s.Range)
	template.IsScope, template.Scope, template.Members = true, s.Kind, int32(len(s.Members))
	b.add(s, threadTrack(r.Thread), Event{Start: r.Start, End: r.End, id: r.ID}, template, r.Attributes)
}

func (b *timelineBuilder) addMark(m *correlate.Mark) {
	b.add(m.Owner.Scope, threadTrack(m.Thread), Event{Start: m.Time, End: m.Time, parentID: m.Owner.Span},
		Template{Kind: MarkEvent, OpSpec: named(m.Name), Thread: m.Thread}, m.Attributes)
}

func (b *timelineBuilder) addAllocation(a *correlate.Allocation) {
	b.add(a.Owner.Scope, threadTrack(a.Thread), Event{Start: a.Time, End: a.Time, parentID: a.Owner.Span},
		Template{Kind: AllocationEvent, OpSpec: correlate.OpSpec{Device: a.Device}, Bytes: a.Bytes}, nil)
}

func (b *timelineBuilder) addSummary(s *correlate.Scope, summary *correlate.Summary, cpuWait int64) {
	kept := &Summary{Totals: summary.Totals, CPUWait: cpuWait, Late: s.IsLate() || summary.Late, Account: s.Account}
	kept.Kernels, kept.OtherKernels = summary.TopKernels(make([]correlate.KernelTime, spanattr.ShownKernels))
	blockers, rest := summary.TopBlockers(make([]correlate.Blocker, keptBlockers))
	for _, blocker := range blockers {
		id := SummaryID{blocker.Scope.Serial, summary.Device.ID}
		kept.Blockers = append(kept.Blockers, Blocker{id, blocker.Scope.TraceID, blocker.Time})
	}
	kept.OtherBlockers = rest

	template := Template{Kind: SummaryEvent, Summary: kept, Scope: s.Kind, Members: int32(len(s.Members))}
	if template.Device = summary.Device; s.HasName() {
		template.Name = s.Range.Name
	}
	e := Event{Start: summary.Times().Start, End: summary.Times().End, parentID: s.Root}
	if b.add(s, TrackID{Kind: SummaryTrack, Device: summary.Device.ID}, e, template, s.Range.Attributes) {
		b.tableBytes += summaryBytes
		if !kept.Late {
			b.summaries[SummaryID{s.Serial, summary.Device.ID}] = len(b.events) - 1
		}
	}
}

// add completes an event and keeps it, and reports whether there was room for that.
func (b *timelineBuilder) add(s *correlate.Scope, track TrackID, e Event, template Template, given []attribute.KeyValue) bool {
	if len(b.events) >= b.maxEvents || b.tableBytes >= maxTableBytes {
		b.omitted++
		return false
	}
	template.given = b.packAttributes(given)
	var added bool
	if e.Template, added = b.templates.intern(template); added {
		b.tableBytes += templateBytes + len(template.given)
		if _, added = b.names.intern(template.Name); added && template.Name != nil {
			b.tableBytes += nameBytes + len(template.Name.Text) + len(template.Name.Full) + len(template.Name.Domain)
		}
	}
	e.Start, e.End = e.Start+s.WallOffset, e.End+s.WallOffset
	e.track, _ = b.tracks.intern(trackKey{s.Resource, track})
	e.Scope, _ = b.scopes.intern(scopeKey{s.TraceID, s.Serial})
	b.events = append(b.events, e)
	return true
}

// packAttributes turns a list into a string, which lets a Template be a key.
func (b *timelineBuilder) packAttributes(list []attribute.KeyValue) string {
	packed := make([]byte, 0, 64)
	for _, a := range list {
		index, added := b.attributes.intern(a)
		if added {
			b.tableBytes += attributeBytes + len(a.Value.String())
		}
		packed = binary.LittleEndian.AppendUint32(packed, index)
	}
	return string(packed)
}

func unpackIndexes(packed string) iter.Seq[uint32] {
	return func(yield func(uint32) bool) {
		for rest := packed; rest != "" && yield(binary.LittleEndian.Uint32([]byte(rest[:4]))); {
			rest = rest[4:]
		}
	}
}

func (b *timelineBuilder) build() *Timeline {
	t := &Timeline{
		Events: slices.Clip(b.events), Omitted: b.omitted,
		Templates:  slices.Clip(b.templates.values),
		attributes: b.attributes.values, summaries: maps.Clone(b.summaries),
	}
	for _, scope := range b.scopes.values {
		t.Traces = append(t.Traces, scope.trace)
	}
	t.findParents(b.tracks.values)
	t.arrange(b.tracks.values)
	return t
}
