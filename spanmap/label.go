package spanmap

import (
	"cmp"
	"strings"
	"sync/atomic"
	"unicode/utf8"
	"unique"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
	"github.com/otelgpu/go-otelgpu/internal/schema/kernelname"
)

const (
	maxTextBytes      = 2048 // Tempo's default limit for an attribute
	maxShortNameBytes = 256
	labelCacheSize    = 4096
)

// A kind is an activity.OpKind, or one of the other things that a tree holds.
type kind uint8

const (
	opKinds   = kind(activity.Graph) + 1
	rangeKind = opKinds
	callKind  = opKinds + 1
)

func (k kind) isOp() bool { return k < opKinds }

func (k kind) String() string {
	switch k {
	case rangeKind:
		return attr.TypeRange
	case callKind:
		return attr.TypeCall
	}
	return activity.OpKind(k).String()
}

// A label is all that follows from a name, worked out once. Things fold together
// when they have the same label.
type label struct {
	serial    uint32 // differs from that of any label made in the last hours
	kind      kind
	name      string
	detail    string // a kernel's full name, or a range's domain
	direction activity.Direction

	family     unique.Handle[string] // name, for grouping operations
	collective bool
	lastCommon *common
	tab        tab
	series     []*series // of metrics, by device index

	// What a call's name says about it.
	waits, launchesGraph, mayLaunch bool
}

var labelsMade atomic.Uint32

func newLabel(k kind, name string) *label {
	return &label{serial: labelsMade.Add(1), kind: k, name: name}
}

func opLabel(k activity.OpKind, name string) *label {
	l := newLabel(kind(k), name)
	l.family = unique.Make(name)
	return l
}

type rangeName struct{ name, domain string }

// A nameCache finds a name first by where it lies. Sources repeat the very same
// string, and hashing a kernel's name would cost a tenth of mapping it.
type nameCache struct {
	cache[string, label]
	byAddress [4096]struct {
		name  string
		label *label
	}
}

func (c *nameCache) get(name string) *label {
	address := uint64(uintptr(unsafe.Pointer(unsafe.StringData(name))))
	slot := &c.byAddress[address*0x9e3779b97f4a7c15>>52]
	if slot.label == nil || slot.name != name {
		slot.name, slot.label = name, c.cache.get(name)
	}
	return slot.label
}

// labels hands out the label for each name.
type labels struct {
	kernels, calls nameCache
	ranges         cache[rangeName, label]

	copies        [activity.PeerToPeer + 1]*label
	memset, graph *label
	others        [opKinds]*label // for operations folded whatever their names
}

func newLabels() labels {
	l := labels{
		kernels: nameCache{cache: newCache[string, label](labelCacheSize)},
		calls:   nameCache{cache: newCache[string, label](labelCacheSize)},
		ranges:  newCache[rangeName, label](labelCacheSize),
		memset:  opLabel(activity.Memset, "Memset"),
		graph:   opLabel(activity.Graph, "Graph"),
	}
	l.copies[activity.UnknownDirection] = opLabel(activity.Memcpy, "Memcpy")
	for d := activity.HostToDevice; d <= activity.PeerToPeer; d++ {
		l.copies[d] = opLabel(activity.Memcpy, "Memcpy "+d.String())
		l.copies[d].direction = d
	}
	for k, name := range [opKinds]string{"other kernels", "other copies", "other memsets", "other graphs"} {
		l.others[k] = opLabel(activity.OpKind(k), name)
	}
	return l
}

func (l *labels) ofOp(op *activity.Op) *label {
	switch op.Kind {
	case activity.Memcpy:
		if int(op.Direction) < len(l.copies) {
			return l.copies[op.Direction]
		}
		return l.copies[activity.UnknownDirection]
	case activity.Memset:
		return l.memset
	case activity.Graph:
		return l.graph
	}
	found := l.kernels.get(op.Name)
	if found == nil {
		short, full := kernelname.Parse(cmp.Or(op.Name, "unnamed kernel"))
		found = opLabel(activity.Kernel, cleanText(short, maxShortNameBytes))
		found.detail = cleanText(full, maxTextBytes)
		lower := strings.ToLower(short)
		found.collective = strings.Contains(lower, "nccl") || strings.HasPrefix(lower, "rccl")
		l.kernels.put(op.Name, found)
	}
	return found
}

func (l *labels) ofCall(name string) *label {
	found := l.calls.get(name)
	if found == nil {
		has := func(word string) bool { return strings.Contains(name, word) }
		found = newLabel(callKind, cleanText(cmp.Or(name, "unnamed call"), maxShortNameBytes))
		found.waits, found.launchesGraph = has("Synchronize"), has("GraphLaunch")
		found.mayLaunch = has("Launch") || has("Memcpy") || has("Memset")
		l.calls.put(name, found)
	}
	return found
}

func (l *labels) ofRange(name, domain string) *label {
	if len(name) > maxTextBytes || len(domain) > maxShortNameBytes {
		// Cut first, so that the cache holds no long key.
		name, domain = cleanText(name, maxTextBytes), cleanText(domain, maxShortNameBytes)
	}
	found := l.ranges.get(rangeName{name, domain})
	if found == nil {
		found = newLabel(rangeKind, cleanText(cmp.Or(name, "unnamed range"), maxTextBytes))
		found.detail = cleanText(domain, maxShortNameBytes)
		l.ranges.put(rangeName{name, domain}, found)
	}
	return found
}

// cleanText returns text as valid UTF-8 of at most limit bytes.
func cleanText(text string, limit int) string {
	text = strings.ToValidUTF8(text, "\uFFFD")
	if len(text) <= limit {
		return text
	}
	for !utf8.RuneStart(text[limit]) {
		limit--
	}
	return strings.Clone(text[:limit])
}
