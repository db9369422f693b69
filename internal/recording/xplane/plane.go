package xplane

import (
	"iter"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// A statKind is one of the stats that are read. No other is ever looked at, which is
// what keeps source paths and the like out of spans.
type statKind uint8

const (
	correlationID statKind = iota
	kernelDetails
	memcpyDetails
	memsetDetails
	graphID
	graphExecID
	hloOp
	groupID
	stepNumber
	allocatorName
	allocationBytes
	deviceName
	profileStart
	statKinds
)

var statKindsByName = map[string]statKind{
	"correlation_id": correlationID, "kernel_details": kernelDetails, "memcpy_details": memcpyDetails, "memset_details": memsetDetails,
	"cuda_graph_id": graphID, "cuda_graph_exec_id": graphExecID, "hlo_op": hloOp, "group_id": groupID, "step_num": stepNumber,
	"allocator_name": allocatorName, "allocation_bytes": allocationBytes, "gpu_device_name": deviceName, "profile_start_time": profileStart,
}

// A stat is a value of an event or a plane. Its text lies in the plane's data.
type stat struct {
	present bool
	kind    statKind
	number  int64
	text    []byte
}

type stats [statKinds]stat

// A plane is the activity of one device, or of the host.
type plane struct {
	*reader
	data       []byte
	eventNames map[uint64]*eventName
	statNames  map[uint64][]byte
}

// An eventName is what all events with one name id share.
type eventName struct {
	raw   []byte
	stats []stat          // at most one of each kind
	text  eventstore.Text // set when first needed, so that private names are never stored
}

func (r *reader) newPlane(data []byte) *plane {
	p := &plane{reader: r, data: data, eventNames: map[uint64]*eventName{}, statNames: map[uint64][]byte{}}
	for id, metadata := range r.entries(data, planeStatNames) {
		p.statNames[id] = r.find(metadata, metadataName).data
	}
	for id, metadata := range r.entries(data, planeEventNames) {
		// A name's stats are decoded here, once, because millions of tiny events may refer to it.
		var shared stats
		for s := range r.repeated(metadata, metadataStats) {
			p.readStat(s, &shared)
		}
		name := &eventName{raw: r.find(metadata, metadataName).data}
		for _, s := range shared {
			if s.present {
				name.stats = append(name.stats, s)
			}
		}
		p.eventNames[id] = name
	}
	return p
}

// entries walks one of a plane's maps from ids to metadata.
func (r *reader) entries(plane []byte, id protowire.Number) iter.Seq2[uint64, []byte] {
	return func(yield func(uint64, []byte) bool) {
		for entry := range r.repeated(plane, id) {
			r.countItem()
			if !yield(r.find(entry, entryKey).number, r.find(entry, entryValue).data) {
				return
			}
		}
	}
}

// maxStatSize bounds a stat that many events may refer to. Those that are read are far shorter.
const maxStatSize = 1024

func (p *plane) readStat(message []byte, into *stats) {
	var name []byte
	value := stat{present: true}
	for f := range p.fields(message) {
		switch f.id {
		case statNameID:
			name = p.statNames[f.number]
		case statUnsigned, statSigned:
			value.number = int64(f.number)
		case statString:
			value.text = f.data
		case statReference:
			value.text = p.statNames[f.number]
		}
	}
	if kind, ok := statKindsByName[string(name[:min(len(name), maxStatSize)])]; ok {
		value.kind, value.text = kind, value.text[:min(len(value.text), maxStatSize)]
		into[kind] = value
	}
}

func (p *plane) stats() (all stats) {
	for s := range p.repeated(p.data, planeStats) {
		p.readStat(s, &all)
	}
	return all
}

// A line is a thread of the host, or a stream of a device.
type line struct {
	data  []byte
	id    int64
	name  string
	start int64
}

func (p *plane) lines() iter.Seq[line] {
	return func(yield func(line) bool) {
		for data := range p.repeated(p.data, planeLines) {
			l := line{data: data}
			for f := range p.fields(data) {
				switch f.id {
				case lineID:
					l.id = int64(f.number)
				case lineName:
					l.name = label(f.data)
				case lineStartNS:
					l.start = int64(f.number)
				}
			}
			if !yield(l) {
				return
			}
		}
	}
}

// An event has its times in nanoseconds.
type event struct {
	name       *eventName
	start, end int64
	stats      stats
}

// events walks the events of a line that have a name and a time. It reuses one event.
func (p *plane) events(l line) iter.Seq[*event] {
	return func(yield func(*event) bool) {
		e := new(event)
		for data := range p.repeated(l.data, lineEvents) {
			p.countItem()
			if p.readEvent(data, l, e) && !yield(e) {
				return
			}
		}
	}
}

func (p *plane) readEvent(data []byte, l line, e *event) bool {
	const picoseconds = 1000 // in a nanosecond
	var nameID uint64
	var offset, duration int64
	for f := range p.fields(data) {
		switch f.id {
		case eventNameID:
			nameID = f.number
		case eventOffsetPS:
			offset = int64(f.number)
		case eventDurationPS:
			duration = int64(f.number)
		case eventOccurrences: // a total of several events, with no time of its own
			return false
		}
	}
	inRange := func(n int64) bool { return -eventstore.MaxTime < n && n < eventstore.MaxTime }
	*e = event{name: p.eventNames[nameID], start: l.start + offset/picoseconds, end: l.start + (offset+duration)/picoseconds}
	if e.name == nil || !inRange(l.start) || !inRange(offset) || !inRange(duration) || !inRange(e.start) || !inRange(e.end) {
		p.unusable++
		return false
	}
	for _, s := range e.name.stats {
		e.stats[s.kind] = s
	}
	for s := range p.repeated(data, eventStats) {
		p.readStat(s, &e.stats)
	}
	return p.err == nil
}

// text stores an event's name.
func (p *plane) text(name *eventName) eventstore.Text {
	if name.text == 0 {
		if len(name.raw) > eventstore.MaxName {
			p.err = eventstore.ErrNameSize
			return 0
		}
		name.text = p.out.Text(strings.ToValidUTF8(string(name.raw), "\uFFFD"))
	}
	return name.text
}

// label decodes a name that should be short, and cuts it if it is not.
func label(text []byte) string {
	const maxLabel = 256
	return strings.ToValidUTF8(string(text[:min(len(text), maxLabel)]), "\uFFFD")
}

// leadingNumber reads 7 from "7(Compute)", and 0 from text that begins otherwise.
func leadingNumber(text string) uint64 {
	number, _ := strconv.ParseUint(text[:len(text)-len(strings.TrimLeft(text, "0123456789"))], 10, 64)
	return number
}
