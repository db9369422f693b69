// Package xplane reads the .xplane.pb profiles that JAX and TensorFlow write.
//
// Such a file is a protobuf: a list of planes, one for the host and one for each device.
// Only the planes and stats named in this package are read. The others hold host names,
// Python frames and source paths.
package xplane

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

const (
	// MaxPlane is the most bytes in one plane, which is the most that protobuf can write.
	MaxPlane = 1<<31 - 1

	// MaxItems is the most events and names in a file. An event can be as small as two
	// bytes, so the size of the file does not bound the memory that they take.
	MaxItems = 30_000_000
)

var (
	errPlaneSize = fmt.Errorf("%w: a plane is larger than 2 GiB", eventstore.ErrLimit)
	errItems     = fmt.Errorf("%w: the profile has more than %d million events and names", eventstore.ErrLimit, MaxItems/1_000_000)
)

// Matches reports whether a file begins with a plane, and that with the name of one.
func Matches(head []byte) bool {
	readField := func(id protowire.Number, wireType protowire.Type) bool {
		rest, ok := bytes.CutPrefix(head, protowire.AppendTag(nil, id, wireType))
		_, size := protowire.ConsumeVarint(rest) // a number, or the length of what follows
		if ok = ok && size > 0; ok {
			head = rest[size:]
		}
		return ok
	}
	if !readField(spacePlanes, protowire.BytesType) {
		return false
	}
	readField(planeID, protowire.VarintType) // left out when it is 0
	return readField(planeName, protowire.BytesType) && slices.ContainsFunc([]string{"/host:", "/device:", "Task Environment", "#Chip"},
		func(prefix string) bool { return bytes.HasPrefix(head, []byte(prefix)) })
}

type reader struct {
	decoder
	out     *eventstore.Builder
	process *eventstore.Events // a profile is of one process
	origin  int64

	itemsLeft   int
	unusable    int             // events with no name or time
	unsupported map[string]bool // the first few planes and events of unknown kinds, quoted
	complaints  int             // errors and warnings of the profiler itself

	groups    map[int64]group
	stepNames map[int64]string   // by group
	samples   map[int64][]sample // by thread
}

// Read reads a profile. It holds one plane in memory at a time.
func Read(source io.Reader) (*eventstore.Recording, error) { return read(source, MaxItems) }

func read(source io.Reader, maxItems int) (*eventstore.Recording, error) {
	r := &reader{
		out: eventstore.NewBuilder(), itemsLeft: maxItems, unsupported: map[string]bool{},
		groups: map[int64]group{}, stepNames: map[int64]string{}, samples: map[int64][]sample{},
	}
	r.process = r.out.Process(0)

	planes, err := r.readSpace(bufio.NewReader(source))
	if err != nil {
		if errors.Is(err, io.ErrUnexpectedEOF) {
			err = fmt.Errorf("the file is %w: it is cut short", eventstore.ErrDamaged)
		} else if errors.Is(err, errSyntax) {
			err = fmt.Errorf("the file is %w: it is %w", eventstore.ErrDamaged, err)
		}
		if !errors.Is(err, eventstore.ErrDamaged) {
			return nil, err
		}
		// A plane's names come after its events, so a part of one is of no use.
		if first, last := r.out.Bounds(); first > last {
			return nil, fmt.Errorf("no event could be read: %w", err)
		}
		r.out.Warnf("%v; read the %d planes before that, each of which is the host or one device", err, planes)
		r.out.CutShort = true
	}
	return r.finish(), nil
}

// readSpace reads the fields of the file one by one, and returns how many were whole planes.
func (r *reader) readSpace(source *bufio.Reader) (planes int, err error) {
	var data bytes.Buffer
	for {
		if _, err := source.Peek(1); errors.Is(err, io.EOF) {
			return planes, nil
		} else if err != nil {
			return planes, err
		}
		id, err := nextField(source, &data)
		if err != nil {
			return planes, err
		}
		r.countItem()
		switch id {
		case spacePlanes:
			r.readPlane(data.Bytes())
		case spaceErrors, spaceWarnings:
			r.complaints++
		}
		if r.err != nil {
			return planes, r.err
		}
		if id == spacePlanes {
			planes++
		}
	}
}

// nextField reads a field of the file into data, which grows only as bytes really arrive.
func nextField(source *bufio.Reader, data *bytes.Buffer) (protowire.Number, error) {
	header, err := source.Peek(2 * binary.MaxVarintLen64)
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	id, wireType, tagSize := protowire.ConsumeTag(header)
	length, lengthSize := protowire.ConsumeVarint(header[max(tagSize, 0):])
	switch incomplete := tagSize < 0 || lengthSize < 0; {
	case incomplete && err != nil:
		return 0, err
	case incomplete, wireType != protowire.BytesType:
		return 0, errSyntax
	case length > MaxPlane:
		return 0, errPlaneSize
	}
	_, _ = source.Discard(tagSize + lengthSize) // these bytes are in the buffer already
	data.Reset()
	if _, err = io.CopyN(data, source, int64(length)); errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	return id, err
}

func (r *reader) readPlane(data []byte) {
	name := label(r.find(data, planeName).data)
	switch gpu, isGPU := strings.CutPrefix(name, "/device:GPU:"); {
	case isGPU:
		r.newPlane(data).readDevice(uint32(leadingNumber(gpu)))
	case strings.HasPrefix(name, "/host:CPU"), name == "/host:CUPTI", name == "/host:ROCTRACER":
		r.newPlane(data).readHost()
	case name == "Task Environment":
		if start := r.newPlane(data).stats()[profileStart].number; 0 < start && start < eventstore.MaxTime {
			r.origin = start
		}
	case strings.HasPrefix(name, "/device:"): // such as a TPU
		events := 0
		for l := range r.repeated(data, planeLines) {
			for range r.repeated(l, lineEvents) {
				events++
			}
		}
		r.addUnsupported(name, events)
	}
}

func (r *reader) countItem() {
	if r.itemsLeft--; r.itemsLeft < 0 && r.err == nil {
		r.err = errItems
	}
}

func (r *reader) addUnsupported(name string, events int) {
	const maxNamed = 8
	if r.out.Unsupported += events; events > 0 && len(r.unsupported) < maxNamed {
		r.unsupported[fmt.Sprintf("%.40q", name)] = true
	}
}

func (r *reader) finish() *eventstore.Recording {
	if r.complaints > 0 { // their text may name hosts and files
		r.out.Warnf("the profiler noted errors or warnings of its own (%d), so it may have dropped events; XProf shows them", r.complaints)
	}
	if r.out.Unreadable = r.unusable; r.unusable > 0 {
		r.out.Warnf("left out events with no name or no usable time (%d)", r.unusable)
	}
	if r.out.Unsupported > 0 {
		r.out.Warnf("left out events of devices or kinds that are not supported (%d): %s",
			r.out.Unsupported, strings.Join(slices.Sorted(maps.Keys(r.unsupported)), ", "))
	}
	r.nameLaunches()
	r.matchThreads()
	r.addGroupSteps()
	if first, _ := r.out.Bounds(); first > eventstore.EarliestDate {
		r.origin = 0 // the lines have Unix times already
	}
	return r.out.Finish(eventstore.XPlane, r.origin)
}
