package analysis

import (
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/correlate"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// maxCounted caps the names of steps and the communicators that one process counts.
const maxCounted = 1 << 16

// A collective is one rank's kernel for an exchange among ranks.
type collective struct {
	device     *device
	step       *Step // nil outside steps
	launched   int64
	start, end int64 // in Unix time
	exposed    int64
	size       int64 // of the message, if it is known and is the same on all ranks

	*collectiveKind
	number int64 // counts from 1 within its communicator; zero if that is unknown
}

func (c *collective) duration() int64 { return c.end - c.start }

// A collectiveKind is what tells a collective from those that run beside it.
type collectiveKind struct {
	group
	name     string // of the operation, or else of the kernel
	isPaired bool   // a send or a receive, of which the other ranks have no part
}

// A group is the ranks that take part in a collective.
type group struct {
	name      string // of the process group or communicator; empty if unknown
	size      int64  // zero if unknown
	worldSize int64
}

// A unit is a part of a run that every rank goes through, such as a step or a batch. Within it,
// collectives are matched in order, so one that is missing spoils only its own unit.
type unit struct {
	name   string
	number int64 // of earlier steps with that name, or of a collective in its communicator
	known  bool
}

// A collectiveLabeler finds out, for one process, what identifies each of its collectives.
type collectiveLabeler struct {
	kinds         map[collectiveKind]*collectiveKind
	steps         map[string]int64
	communicators map[string]int64

	latest       *collective
	latestThread int64
	announced    announcement // for the next collective that its thread launches
}

// An announcement is what NCCL's range says about a collective.
type announcement struct {
	communicator         string
	number, size, thread int64
}

func (l *collectiveLabeler) intern(kind collectiveKind) *collectiveKind {
	if l.kinds == nil || len(l.kinds) == maxCounted {
		l.kinds = map[collectiveKind]*collectiveKind{}
	}
	if l.kinds[kind] == nil {
		l.kinds[kind] = new(kind)
	}
	return l.kinds[kind]
}

func (l *collectiveLabeler) newCollective(op *operation, d *device) *collective {
	times := d.unix(op.Start, op.End)
	c := &collective{device: d, launched: op.Start, start: times.Start, end: times.End}
	kind := collectiveKind{name: op.Name.Text, group: group{worldSize: d.Process.WorldSize}}
	for _, a := range op.Attributes() {
		switch a.Key {
		case attr.NCCLCollective:
			kind.name = a.Value.AsString()
		case attr.NCCLGroupName:
			kind.group.name = a.Value.AsString()
		case attr.NCCLGroupSize:
			kind.size = a.Value.AsInt64()
		case attr.NCCLElementsIn:
			c.size = a.Value.AsInt64()
		}
	}
	if !strings.Contains(strings.ToLower(kind.name), "reduce") {
		c.size = 0 // Ranks may gather or exchange different amounts.
	}
	kind.isPaired = strings.HasPrefix(kind.name, "send") || strings.HasPrefix(kind.name, "recv")
	c.collectiveKind = l.intern(kind)

	if op.Call != nil {
		c.launched, l.latest, l.latestThread = op.Call.Start, c, op.Call.Thread
		if l.announced.number > 0 && l.announced.thread == op.Call.Thread {
			l.label(c, l.announced)
			l.announced = announcement{}
		}
	}
	return c
}

// rangeEnded takes the communicator from one of NCCL's ranges. The kernel is launched inside
// that range or, between ncclGroupStart and ncclGroupEnd, after it.
func (l *collectiveLabeler) rangeEnded(r *correlate.Range) {
	a := announcement{thread: r.Thread}
	for _, given := range r.Attributes {
		switch given.Key {
		case attr.CollectiveCommunicator:
			a.communicator = given.Value.AsString()
		case attr.CollectiveBytes:
			a.size = given.Value.AsInt64()
		}
	}
	// Only two ranks count a send, and the ranges about communicators have no size.
	if a.communicator == "" || a.size == 0 || r.Name.Text == "ncclSend" || r.Name.Text == "ncclRecv" {
		return
	}
	a.number = count(&l.communicators, a.communicator)
	if c := l.latest; c != nil && l.latestThread == r.Thread && c.launched >= r.Start {
		l.label(c, a)
		a = announcement{}
	}
	l.announced = a
}

func (l *collectiveLabeler) label(c *collective, a announcement) {
	c.collectiveKind, c.number, c.size = l.intern(collectiveKind{name: c.name, group: group{name: a.communicator}}), a.number, a.size
}

// count returns how often it has been called with a name.
func count(counts *map[string]int64, name string) int64 {
	if *counts == nil || len(*counts) == maxCounted {
		*counts = map[string]int64{}
	}
	(*counts)[name]++
	return (*counts)[name]
}

// unitOf returns the unit of a scope that has finished. All of a recording outside its steps
// is one unit. That would never end in a live process, whose other scopes therefore have none.
func (l *collectiveLabeler) unitOf(s *correlate.Scope, live bool) unit {
	switch {
	case s.IsLate():
		return unit{}
	case s.BatchID() != "":
		return unit{name: strings.Clone(s.BatchID()), known: true}
	case s.Kind == correlate.Step && s.HasName():
		return unit{s.Range.Name.Text, count(&l.steps, s.Range.Name.Text), true}
	}
	return unit{known: !live}
}
