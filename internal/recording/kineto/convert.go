package kineto

import (
	"bytes"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A converter turns events into the records of an event store.
type converter struct {
	out *eventstore.Builder
	in  *buffer
	owners
	pairs

	// These caches are keyed by the text as written, so that what repeats is decoded once.
	names       map[string]*name
	shapeSets   map[string]eventstore.AttributeSet
	processKeys map[string]int64

	seen uint32 // trace events
	size int    // of the current event's text
	evidence

	flawed, unnamed, untimed, unpaired flawCounter
	unknownCategories                  map[string]bool // quoted
}

// A name is the decoded form of an event's name.
type name struct {
	text   string
	id     eventstore.Text
	callID eventstore.Text // without an API function's suffix; set when first needed
	valid  bool
}

func newConverter(in *buffer) *converter {
	return &converter{
		out: eventstore.NewBuilder(), in: in,
		owners:            owners{callOrder: map[int64][]uint32{}},
		pairs:             pairs{open: map[[2]int64][]openEvent{}},
		unknownCategories: map[string]bool{},
		processKeys:       map[string]int64{},
		names:             map[string]*name{},
		shapeSets:         map[string]eventstore.AttributeSet{},
	}
}

// remember adds to a cache, which starts afresh when it is full: in a file whose names
// never repeat, it would otherwise take more memory than the events.
func remember[V any](cache map[string]V, key string, value V) {
	const maxEntries = 1 << 15
	if len(cache) >= maxEntries {
		clear(cache)
	}
	cache[key] = value
}

// note counts a flaw in the current event. Only the first needs its position worked out.
func (c *converter) note(t *flawCounter) {
	if t.Count > 0 {
		t.Count++
		return
	}
	t.Add(c.in.position(c.size))
}

// add takes the event that the buffer has just passed.
func (c *converter) add(e *event, text []byte, repaired bool) error {
	if len(e.phase) != 1 {
		return nil
	}
	if len(e.name) > eventstore.MaxName {
		return eventstore.ErrNameSize
	}
	c.seen++
	c.size = len(text)
	phase, kind := e.phase[0], e.category()
	if !c.certain {
		c.observe(e, kind)
	}
	switch {
	case phase == 'B':
		c.begin(e, text, repaired)
	case phase == 'E':
		c.end(e)
	case phase == 'i' || phase == 'I':
		c.addInstant(e, kind, repaired)
	case phase == 'X' && kind == unknown:
		c.addUnknown(e)
	case phase == 'X' && kind.isInterval():
		start, hasStart := micros(e.ts)
		duration, hasDuration := micros(e.dur)
		if end := start + duration; hasStart && hasDuration && -eventstore.MaxTime < end && end < eventstore.MaxTime {
			c.addInterval(e, kind, start, end, c.seen, repaired)
		} else {
			c.note(&c.untimed)
		}
	}
	return nil
}

// addUnknown counts an interval of a category that this reader has never heard of.
func (c *converter) addUnknown(e *event) {
	const maxNamed = 8
	c.out.Unsupported++
	if len(c.unknownCategories) < maxNamed {
		c.unknownCategories[fmt.Sprintf("%.40q", e.cat)] = true
	}
}

func (c *converter) name(e *event, repaired bool) *name {
	n := c.names[string(e.name)]
	if n == nil {
		n = new(name)
		n.text, n.valid = unescape(e.name)
		n.id = c.out.Text(n.text)
		n.text = c.out.Lookup(n.id) // so that only one copy is kept
		key := n.text
		if key != string(e.name) {
			key = string(e.name)
		}
		remember(c.names, key, n)
	}
	if repaired || !n.valid {
		c.note(&c.flawed)
	}
	if n.text == "unknown" {
		c.note(&c.unnamed)
	}
	return n
}

// thread never returns 0, which to the mapper means that the thread is not known.
func (e *event) thread() int64 {
	if id := identifier(e.tid); id != 0 {
		return id
	}
	return firstWordID
}

func (c *converter) addInterval(e *event, kind category, start, end int64, order uint32, repaired bool) {
	pid, name := c.processKey(e.pid), c.name(e, repaired)
	switch kind {
	case userRange:
		p := c.out.Process(pid)
		r := eventstore.Range{
			Kind: activity.Push, Start: start, End: end, Thread: e.thread(), Order: order,
			Name: name.id, Attributes: c.inputShapes(e.inputShapes), ExternalID: uint32(integer(e.externalID)),
		}
		if string(e.scopeKind) == attr.ScopeStep {
			p.AddStep(r, integer(e.step))
		} else {
			p.Ranges = eventstore.Append(p.Ranges, r)
		}
	case apiCall:
		if name.callID == 0 {
			name.callID = c.out.Text(eventstore.CallName(name.text))
		}
		p := c.out.Process(pid)
		p.Calls = eventstore.Append(p.Calls, eventstore.Call{
			Start: start, End: end, Thread: e.thread(), Name: name.callID, Correlation: uint64(integer(e.correlation)),
			ExternalID: uint32(integer(e.externalID)),
		})
		c.callOrder[pid] = eventstore.Append(c.callOrder[pid], order)
	default:
		op := eventstore.Op{
			Start: start, End: end, Correlation: uint64(integer(e.correlation)), Info: c.out.OpInfo(c.opInfo(e, kind, name)),
		}
		if kind == kernel {
			op.Name = name.id
		}
		if e.process != nil {
			p := c.out.Process(identifier(e.process))
			p.Ops = eventstore.Append(p.Ops, op)
			return
		}
		c.ops = eventstore.Append(c.ops, op)
		c.origins = eventstore.Append(c.origins, opOrigin{track: pid, order: order, externalID: uint32(integer(e.externalID))})
	}
}

func (c *converter) opInfo(e *event, kind category, name *name) eventstore.OpInfo {
	device, stream := e.device, e.stream
	if device == nil {
		device = e.pid
	}
	if stream == nil {
		stream = e.tid
	}
	s := eventstore.OpInfo{Device: uint32(trailingNumber(device)), Stream: uint32(trailingNumber(stream)), GraphID: uint32(integer(e.graphID))}
	switch kind {
	case kernel:
		s.Kind = activity.Kernel
		s.Grid, s.Block = dimensions(e.grid), dimensions(e.block)
		s.Registers, s.SharedMemory = uint16(integer(e.registers)), uint32(integer(e.sharedMemory))
		if nccl := &e.collective; nccl.name != nil {
			s.Attributes = c.out.AttributeSet(present(
				word(attr.NCCLCollective, nccl.name), word(attr.NCCLDataType, nccl.dataType),
				count(attr.NCCLElementsIn, nccl.elementsIn), count(attr.NCCLElementsOut, nccl.elementsOut),
				word(attr.NCCLGroupName, nccl.groupName), count(attr.NCCLGroupSize, nccl.groupSize),
			)...)
		}
	case memcpy:
		s.Kind, s.Bytes = activity.Memcpy, uint64(max(0, integer(e.bytes)))
		route, migration := strings.CutPrefix(name.text, "Page migration ") // as --chrome writes it
		s.Direction, s.Pageable, s.Migration = direction(route), isPageable(route), migration
	case memset:
		s.Kind, s.Bytes = activity.Memset, uint64(max(0, integer(e.bytes)))
	default:
		s.Kind = activity.Graph
	}
	return s
}

var directions = map[string]activity.Direction{
	"HtoD": activity.HostToDevice, "HtoA": activity.HostToDevice, "CopyHostToDevice": activity.HostToDevice,
	"DtoH": activity.DeviceToHost, "AtoH": activity.DeviceToHost, "CopyDeviceToHost": activity.DeviceToHost,
	"DtoD": activity.DeviceToDevice, "CopyDeviceToDevice": activity.DeviceToDevice,
	"AtoA": activity.DeviceToDevice, "AtoD": activity.DeviceToDevice, "DtoA": activity.DeviceToDevice,
	"HtoH": activity.HostToHost,
	"PtoP": activity.PeerToPeer,

	// Intel's GPUs. M is host memory that the driver did not allocate.
	"H2D": activity.HostToDevice, "M2D": activity.HostToDevice, "D2H": activity.DeviceToHost, "D2M": activity.DeviceToHost,
	"D2D": activity.DeviceToDevice,
}

func isPageable(name string) bool {
	return strings.Contains(name, "Pageable") || strings.Contains(name, " M2D") || strings.Contains(name, " D2M")
}

// direction reads a name such as "Memcpy HtoD (Pageable -> Device)".
func direction(name string) activity.Direction {
	code, _, _ := strings.Cut(strings.TrimPrefix(name, "Memcpy "), " ")
	return directions[code]
}

var fraction = regexp.MustCompile(`\.\d*`) // 2 is 2.0 after a trip through floats

// inputShapes keeps only the numbers, brackets and commas of an operator's shapes.
func (c *converter) inputShapes(raw []byte) eventstore.AttributeSet {
	const maxShapes = 512
	if len(raw) == 0 {
		return 0
	}
	set, ok := c.shapeSets[string(raw)]
	if !ok {
		compact := bytes.Map(func(r rune) rune {
			if strings.ContainsRune("0123456789[],-", r) {
				return r
			}
			return -1
		}, fraction.ReplaceAll(raw, nil))
		if len(compact) > maxShapes {
			compact = append(compact[:maxShapes], "…"...)
		}
		if bytes.ContainsAny(compact, "0123456789") {
			set = c.out.AttributeSet(attr.RangeInputShapes.String(string(compact)))
		}
		remember(c.shapeSets, string(raw), set)
	}
	return set
}

func (c *converter) addInstant(e *event, kind category, repaired bool) {
	const cuda, hip = 1, 6 // of c10::DeviceType
	isMemory := string(e.name) == "[memory]"
	if kind != instant && kind != userRange && !isMemory {
		return
	}
	at, ok := micros(e.ts)
	if !ok {
		c.note(&c.untimed)
		return
	}
	p := c.out.Process(c.processKey(e.pid))
	if !isMemory {
		p.Ranges = eventstore.Append(p.Ranges, eventstore.Range{
			Kind: activity.Mark, Start: at, End: at, Thread: e.thread(), Order: c.seen, Name: c.name(e, repaired).id,
		})
	} else if deviceType := integer(e.deviceType); deviceType == cuda || deviceType == hip {
		p.Allocations = eventstore.Append(p.Allocations, activity.Allocation{
			Time: at, Bytes: integer(e.bytes), Device: uint32(integer(e.device)), Thread: e.thread(),
		})
	}
}

func (c *converter) finish() {
	c.size = 0
	c.closePairs()
	c.followExternalIDs(c.out)
	c.assignOwners(c.out)
	c.flawed.Warn(c.out, "repaired events with invalid UTF-8, raw control characters or unescaped quotes in their text")
	c.unnamed.Warn(c.out, `some events are named "unknown", which PyTorch writes in place of a name that it cannot encode; keep names to plain text`)
	c.untimed.Warn(c.out, "left out events with no usable ts or dur")
	c.unpaired.Warn(c.out, "left out B or E events that have no partner")
	c.out.Unreadable += c.untimed.Count + c.unpaired.Count
	if c.out.Unsupported > 0 {
		c.out.Warnf("left out events of categories that are not supported (%d): %s",
			c.out.Unsupported, strings.Join(slices.Sorted(maps.Keys(c.unknownCategories)), ", "))
	}
}
