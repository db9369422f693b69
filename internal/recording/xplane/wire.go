package xplane

import (
	"errors"
	"iter"

	"google.golang.org/protobuf/encoding/protowire"
)

// The numbers of the fields that are read, as in OpenXLA's xplane.proto.
const (
	spacePlanes   = 1
	spaceErrors   = 2
	spaceWarnings = 3

	planeID         = 1
	planeName       = 2
	planeLines      = 3
	planeEventNames = 4
	planeStatNames  = 5
	planeStats      = 6

	lineID      = 1
	lineName    = 2
	lineStartNS = 3
	lineEvents  = 4

	eventNameID      = 1
	eventOffsetPS    = 2
	eventDurationPS  = 3
	eventStats       = 4
	eventOccurrences = 5

	statNameID    = 1
	statUnsigned  = 3
	statSigned    = 4
	statString    = 5
	statReference = 7 // the value is the name of another stat

	entryKey      = 1 // of a map
	entryValue    = 2
	metadataName  = 2
	metadataStats = 5
)

var errSyntax = errors.New("not a valid protobuf")

// A field is one field of a message. It has either a number or data, by its wire type.
type field struct {
	id     protowire.Number
	number uint64
	data   []byte
}

// A decoder walks messages without building them. Generated code would hold every event
// of a plane as several objects, with all the private fields that are never needed.
type decoder struct {
	err error // the first; every walk ends once it is set
}

func (d *decoder) fields(message []byte) iter.Seq[field] {
	return func(yield func(field) bool) {
		for len(message) > 0 && d.err == nil {
			id, wireType, tagSize := protowire.ConsumeTag(message)
			f, size := field{id: id}, -1
			switch rest := message[max(tagSize, 0):]; {
			case tagSize < 0:
			case wireType == protowire.VarintType:
				f.number, size = protowire.ConsumeVarint(rest)
			case wireType == protowire.BytesType:
				f.data, size = protowire.ConsumeBytes(rest)
			case wireType == protowire.Fixed64Type, wireType == protowire.Fixed32Type:
				size = protowire.ConsumeFieldValue(id, wireType, rest)
			}
			if size < 0 {
				d.err = errSyntax
				return
			}
			if message = message[tagSize+size:]; !yield(f) {
				return
			}
		}
	}
}

// find returns the first field with an id, or the zero field.
func (d *decoder) find(message []byte, id protowire.Number) field {
	for f := range d.fields(message) {
		if f.id == id {
			return f
		}
	}
	return field{}
}

// repeated walks the messages in a repeated field.
func (d *decoder) repeated(message []byte, id protowire.Number) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for f := range d.fields(message) {
			if f.id == id && !yield(f.data) {
				return
			}
		}
	}
}
