package correlate

import (
	"cmp"
	"strings"
	"sync/atomic"
	"unicode/utf8"
	"unique"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/bounded"
	"github.com/otelgpu/go-otelgpu/internal/opspec"
	"github.com/otelgpu/go-otelgpu/internal/schema/kernelname"
)

// The limits on text.
const (
	MaxTextBytes      = 2048 // Tempo's default limit for an attribute
	MaxShortNameBytes = 256
)

const nameCacheSize, stackCacheSize = 1 << 12, 1 << 14

// A Kind says what a [Name] names. The first kinds are those of activity.OpKind.
type Kind uint8

// The kinds of name.
const (
	KindKernel = Kind(activity.Kernel)
	KindMemcpy = Kind(activity.Memcpy)
	KindMemset = Kind(activity.Memset)
	KindGraph  = Kind(activity.Graph)
	KindRange  = KindGraph + 1 // or mark
	KindCall   = KindGraph + 2

	OpKinds = int(KindRange) // how many kinds of operation there are
)

// IsOp reports whether k is a kind of operation.
func (k Kind) IsOp() bool { return k < KindRange }

// A Name is all that follows from the name of an operation, range or call, worked out
// once. Its exported fields never change, and their text is valid UTF-8 within the limits.
//
// Records with the same name share one Name, unless thousands of others came between them.
type Name struct {
	Serial     uint32 // differs from that of every Name and Stack made in the last hours
	Kind       Kind
	Direction  activity.Direction // of a copy
	Migration  bool               // the copy is a page migration
	Collective bool               // it is a kernel that exchanges data with other GPUs

	// These follow the fields above, so that mapping a kernel touches one cache line of its Name.
	waits, launchesGraph, mayLaunch bool // what a call's name says that it does
	pending                         pendingKernelTime

	Text   string // of a kernel, without parameters or template arguments
	Full   string // a kernel's whole demangled name
	Domain string // of a range

	// Family is the Text of an operation, as a key that is quick to compare. The
	// instances of one template share it.
	Family unique.Handle[string]

	accountName string // of a scope, once it has been worked out
}

var lastSerial atomic.Uint32

// NewName returns a name that is distinct from all others.
func NewName(kind Kind, text string) *Name {
	n := &Name{Serial: lastSerial.Add(1), Kind: kind, Text: text}
	if kind.IsOp() {
		n.Family = unique.Make(text)
	}
	return n
}

// A Stack is a path of nested ranges, from the innermost outward. It never changes.
// Equal paths share one Stack, unless thousands of others came between them.
type Stack struct {
	Name   *Name
	Parent *Stack // nil for the outermost range
	Serial uint32 // as for a Name
	depth  int32
}

type stackKey struct {
	parent *Stack
	name   *Name
}

type rangeName struct{ name, domain string }

const callSlotBits = 8

type callSlot struct {
	text string
	name *Name
}

// names hands out the Name for each text, and the Stack for each path.
type names struct {
	kernels, calls bounded.Cache[string, Name]
	ranges         bounded.Cache[rangeName, Name]
	stacks         bounded.Cache[stackKey, Stack]

	copies, migrations [activity.PeerToPeer + 1]*Name
	memset, graph      *Name

	callSlots [1 << callSlotBits]callSlot // spare most calls a look in the map
}

func newNames() *names {
	n := &names{
		kernels: bounded.NewCache[string, Name](nameCacheSize),
		calls:   bounded.NewCache[string, Name](nameCacheSize),
		ranges:  bounded.NewCache[rangeName, Name](nameCacheSize),
		stacks:  bounded.NewCache[stackKey, Stack](stackCacheSize),
		memset:  NewName(KindMemset, "Memset"),
		graph:   NewName(KindGraph, "Graph"),
	}
	n.copies[activity.UnknownDirection] = NewName(KindMemcpy, "Memcpy")
	for d := activity.HostToDevice; d <= activity.PeerToPeer; d++ {
		n.copies[d] = NewName(KindMemcpy, "Memcpy "+d.String())
		n.copies[d].Direction = d
	}
	for d, plain := range n.copies {
		n.migrations[d] = NewName(KindMemcpy, strings.Replace(plain.Text, "Memcpy", "Page migration", 1))
		n.migrations[d].Direction, n.migrations[d].Migration = plain.Direction, true
	}
	return n
}

func (n *names) ofOp(op *activity.Op) *Name {
	switch op.Kind {
	case activity.Memcpy:
		byDirection := &n.copies
		if op.Migration {
			byDirection = &n.migrations
		}
		if int(op.Direction) < len(byDirection) {
			return byDirection[op.Direction]
		}
		return byDirection[activity.UnknownDirection]
	case activity.Memset:
		return n.memset
	case activity.Graph:
		return n.graph
	}
	found := n.kernels.Get(op.Name)
	if found == nil {
		short, full := kernelname.Parse(cmp.Or(op.Name, "unnamed kernel"))
		found = NewName(KindKernel, CleanText(short, MaxShortNameBytes))
		found.Full = CleanText(full, MaxTextBytes)
		found.Collective = kernelname.IsCollective(short)
		n.kernels.Put(op.Name, found)
	}
	return found
}

func (n *names) ofCall(text string) *Name {
	slot := &n.callSlots[opspec.HashName(text)>>(64-callSlotBits)]
	if slot.name == nil || !opspec.SameName(slot.text, text) {
		*slot = callSlot{text, n.findOrAddCall(text)}
	}
	return slot.name
}

func (n *names) findOrAddCall(text string) *Name {
	found := n.calls.Get(text)
	if found == nil {
		has := func(word string) bool { return strings.Contains(text, word) }
		found = NewName(KindCall, CleanText(cmp.Or(text, "unnamed call"), MaxShortNameBytes))
		found.waits, found.launchesGraph = has("Synchronize"), has("GraphLaunch")
		found.mayLaunch = has("Launch") || has("Memcpy") || has("Memset")
		n.calls.Put(text, found)
	}
	return found
}

func (n *names) ofRange(text, domain string) *Name {
	if len(text) > MaxTextBytes || len(domain) > MaxShortNameBytes {
		// Cut first, so that the cache holds no long key.
		text, domain = CleanText(text, MaxTextBytes), CleanText(domain, MaxShortNameBytes)
	}
	found := n.ranges.Get(rangeName{text, domain})
	if found == nil {
		found = NewName(KindRange, CleanText(cmp.Or(text, "unnamed range"), MaxTextBytes))
		found.Domain = CleanText(domain, MaxShortNameBytes)
		n.ranges.Put(rangeName{text, domain}, found)
	}
	return found
}

// stack returns the stack of a range that begins inside parent.
func (n *names) stack(parent *Stack, name *Name) *Stack {
	// Ranges that overlap without nesting can each begin inside the one before, for ever.
	if parent != nil && parent.depth == maxDepth {
		parent = parent.Parent
	}
	found := n.stacks.Get(stackKey{parent, name})
	if found == nil {
		found = &Stack{Name: name, Parent: parent, Serial: lastSerial.Add(1), depth: 1}
		if parent != nil {
			found.depth += parent.depth
		}
		n.stacks.Put(stackKey{parent, name}, found)
	}
	return found
}

// CleanText returns text as valid UTF-8 of at most limit bytes.
func CleanText(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return strings.Clone(text[:limit])
}
