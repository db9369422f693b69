// Package nvtx names stretches of a Go program with NVTX ranges and marks.
//
// While otelgpu traces the process, ranges become spans and marks become span
// events, along with those of every C library in the process. Under another
// NVTX tool, such as Nsight Systems, they go to that tool. With neither, or
// without cgo, a call does nothing and costs a few nanoseconds.
//
// A pushed range owns the GPU work that its goroutine launches:
//
//	defer nvtx.Push("attention").Pop()
//
// # Ranges of C libraries
//
// Each library looks for a tool once, at its first NVTX call. So unless
// NVTX_INJECTION64_PATH already names one, a program that imports this package
// or otelgpu offers itself before main runs, by setting that variable to the
// empty string in C's environment. Package os does not see it, so commands
// started from Go do not inherit it. Only a library that calls NVTX while the
// program is still being loaded is missed.
package nvtx

import (
	"math"
	"runtime"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
)

// A Domain keeps one library's ranges apart from others'. Ranges must nest
// within a domain, but may overlap those of another. The zero Domain is the
// default one, which the package's functions use.
type Domain struct{ handle uintptr }

// NewDomain returns the domain with a name. Call it once, and keep the result.
func NewDomain(name string) Domain { return Domain{createDomain(name)} }

// NameCategory names a [Category] of the domain.
func (d Domain) NameCategory(id uint32, name string) { nameCategory(d.handle, id, name) }

// Push opens a range in the default domain. See [Domain.Push].
func Push(name string, options ...Option) Range { return Domain{}.Push(name, options...) }

// Start opens an interval in the default domain. See [Domain.Start].
func Start(name string, options ...Option) Interval { return Domain{}.Start(name, options...) }

// Mark notes an instant in the default domain.
func Mark(name string, options ...Option) { Domain{}.Mark(name, options...) }

// A Range is what Push opened.
type Range struct{ serial uint64 }

// Push opens a range that owns the GPU work which this goroutine launches until
// the Pop. NVTX knows only threads, so it locks the goroutine to its thread for
// that long.
func (d Domain) Push(name string, options ...Option) Range {
	if !listening() {
		return Range{}
	}
	runtime.LockOSThread()
	serial := push(d.handle, name, merge(options))
	if serial == 0 {
		runtime.UnlockOSThread()
	}
	return Range{serial}
}

// Pop closes the range, and any that Go code pushed inside it in the same
// domain and left open. It does nothing the second time, or on another goroutine.
func (r Range) Pop() {
	if r.serial != 0 {
		for range pop(r.serial) {
			runtime.UnlockOSThread()
		}
	}
}

// An Interval is what Start opened.
type Interval struct {
	domain uintptr
	id     uint64
	open   bool
}

// Start opens an interval, which may overlap others and end on any goroutine.
// It shows how long something took, and owns no GPU work.
func (d Domain) Start(name string, options ...Option) Interval {
	if !listening() {
		return Interval{}
	}
	return Interval{d.handle, start(d.handle, name, merge(options)), true}
}

// End closes the interval. Call it once.
func (i Interval) End() {
	if i.open {
		end(i.domain, i.id)
	}
}

// Mark notes an instant.
func (d Domain) Mark(name string, options ...Option) {
	if listening() {
		mark(d.handle, name, merge(options))
	}
}

func listening() bool { return capture.On() || capture.OtherTool() }

// An Option adds a detail to a range, an interval or a mark.
type Option struct {
	category    uint32
	payloadType int32
	payload     uint64
}

// NVTX's payload types.
const (
	payloadUint64 = 1
	payloadInt64  = 2
	payloadDouble = 3
)

// Category sorts the event into a group of your choosing. Zero is none.
func Category(id uint32) Option { return Option{category: id} }

// Payload attaches one number, such as a batch size.
func Payload[T int | int32 | int64 | uint | uint32 | uint64 | float32 | float64](value T) Option {
	switch any(value).(type) {
	case float32, float64:
		return Option{payloadType: payloadDouble, payload: math.Float64bits(float64(value))}
	case uint, uint32, uint64:
		return Option{payloadType: payloadUint64, payload: uint64(value)}
	}
	return Option{payloadType: payloadInt64, payload: uint64(int64(value))}
}

func merge(options []Option) (all Option) {
	for _, option := range options {
		if option.category != 0 {
			all.category = option.category
		}
		if option.payloadType != 0 {
			all.payloadType, all.payload = option.payloadType, option.payload
		}
	}
	return all
}
