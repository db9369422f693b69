// Package opspec recognises an operation that a program has launched before. Programs
// launch the same few again and again, so a cache can work out once what follows from each.
//
// Sources repeat the very same string for a name, and a kernel's name may be hundreds
// of bytes long. So names are compared by address. An equal name at another address
// only costs a cache a miss.
package opspec

import (
	"unsafe"

	"github.com/otelgpu/go-otelgpu/activity"
)

// Hash returns a number whose high bits choose a slot in a cache.
func Hash(op *activity.Op) uint64 {
	shape := uint64(op.Grid[0])<<32 + uint64(op.Grid[1])<<16 + uint64(op.Stream)<<4 + uint64(op.Direction)
	return HashName(op.Name) + shape*0xc2b2ae3d27d4eb4f
}

// HashName is Hash for a name alone.
func HashName(name string) uint64 {
	return uint64(uintptr(unsafe.Pointer(unsafe.StringData(name)))) * 0x9e3779b97f4a7c15
}

// Same reports whether two operations differ only in their times, correlation ids, bytes and attributes.
func Same(a, b *activity.Op) bool {
	return SameName(a.Name, b.Name) && a.Grid == b.Grid && a.Block == b.Block && a.SharedMemory == b.SharedMemory &&
		a.Device == b.Device && a.Stream == b.Stream && a.GraphID == b.GraphID && a.Registers == b.Registers &&
		a.Kind == b.Kind && a.Direction == b.Direction && a.Pageable == b.Pageable && a.Migration == b.Migration
}

// SameName reports whether two names are the very same string.
func SameName(a, b string) bool {
	return unsafe.StringData(a) == unsafe.StringData(b) && len(a) == len(b)
}
