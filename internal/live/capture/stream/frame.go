// Package stream decodes what the capture core writes, in this process or
// another, into batches of activity. It trusts nothing in its input.
//
// A stream is a series of frames, which ../stream.h defines. It begins with a
// hello, and goes on in rounds: a clock sample, the ranges and records that came
// before that sample, losses, and a watermark.
package stream

import (
	"encoding/binary"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// Version is that of the format that the core writes. Every earlier one is read too, since
// released libraries and stored streams have them. Version 2 added the flags of a forced flush and a pause,
// collectives' payloads, four losses, two of which have details, larger scopes, with
// phases and labels, and repeat frames.
const Version = 2

// IsReadable reports whether a Decoder can read a version of the format.
func IsReadable(version uint32) bool { return version >= 1 && version <= Version }

// MaxFrame is the size of the largest frame, which is that of a huge batch. A reader's
// buffer must be able to grow to it.
const MaxFrame = maxScope + maxRangeName + 1<<10

const maxScope, maxRangeName = 4 << 20, 128 << 10

const (
	magic      = "otelgpu\x00"
	headerSize = 8 // size:4 with the header and padding, type:2, argument:2
	helloSize  = 32
	nameSlots  = 512

	maxRepeatDistance = 512
)

// The types of frame.
const (
	frameHello = 1 + iota
	frameClock
	frameName
	frameRecord
	frameOpen
	frameClose
	frameLoss
	frameWatermark
	frameRepeat
)

// The size of each frame's fixed fields, after the header.
var fixedSize = [...]int{
	frameHello:     12, // all that every version shares
	frameClock:     40,
	frameName:      8,
	frameRecord:    8,
	frameOpen:      56,
	frameClose:     32,
	frameLoss:      8,
	frameWatermark: 8,
	frameRepeat:    16,
}

// In a clock frame's argument.
const (
	graphsUntrusted = 1
	forcedFlush     = 2
	paused          = 4
)

// A loss indexes lossReasons. The core reports those before badTimestamps.
type loss uint16

const (
	cuptiDropped loss = iota
	captureOverflow
	unreadableBuffer
	cuptiError
	starved
	rangeOverflow
	rangeNameCut
	nameTableFull
	unclosedRange
	stuckKernel
	fatalError
	uncleanExit
	membersLeftOut
	badTimestamps
	unfinished
	unknownRecord
	clockStep
	graphAfterRestart
)

var lossReasons = [...]anomaly.Reason{
	cuptiDropped:      anomaly.CUPTIDropped,
	captureOverflow:   anomaly.CaptureOverflow,
	unreadableBuffer:  anomaly.UnreadableBuffer,
	cuptiError:        anomaly.CUPTIError,
	starved:           anomaly.Starved,
	rangeOverflow:     anomaly.RangeOverflow,
	rangeNameCut:      anomaly.RangeNameCut,
	nameTableFull:     anomaly.NameTableFull,
	unclosedRange:     anomaly.UnclosedRange,
	stuckKernel:       anomaly.StuckKernel,
	fatalError:        anomaly.CUPTIFatalError,
	uncleanExit:       anomaly.UncleanExit,
	membersLeftOut:    anomaly.MembersLeftOut,
	unfinished:        anomaly.Unfinished,
	badTimestamps:     anomaly.BadTimestamps,
	unknownRecord:     anomaly.UnknownRecord,
	clockStep:         anomaly.ClockStep,
	graphAfterRestart: anomaly.GraphAfterRestart,
}

func u16(b []byte, at int) uint16 { return binary.LittleEndian.Uint16(b[at:]) }
func u32(b []byte, at int) uint32 { return binary.LittleEndian.Uint32(b[at:]) }
func u64(b []byte, at int) uint64 { return binary.LittleEndian.Uint64(b[at:]) }
func i64(b []byte, at int) int64  { return int64(u64(b, at)) }
