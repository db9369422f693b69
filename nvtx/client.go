//go:build cgo && linux && (amd64 || arm64)

package nvtx

/*
#cgo CFLAGS: -std=gnu11 -I${SRCDIR}/../internal/live/capture
#cgo LDFLAGS: -ldl -lpthread
#cgo noescape og_client_push
#cgo nocallback og_client_push
#cgo noescape og_client_start
#cgo nocallback og_client_start
#cgo noescape og_client_mark
#cgo nocallback og_client_mark
#include "client.h"
*/
import "C"

import (
	"sync"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/internal/live/capture"
)

// attach is put off until the first use, as it may load another tool's library.
var attach = sync.OnceFunc(func() {
	var tool C.og_nvtx_entry_fn
	if !capture.OtherTool() {
		tool = C.og_nvtx_entry_fn(capture.NVTXEntry())
	}
	C.og_client_attach(tool)
})

func text(s string) *C.char { return (*C.char)(unsafe.Pointer(unsafe.StringData(s))) }

func details(o Option) C.struct_og_client_details {
	return C.struct_og_client_details{
		category:     C.uint32_t(o.category),
		payload_type: C.int32_t(o.payloadType),
		payload:      C.uint64_t(o.payload),
	}
}

func createDomain(name string) uintptr {
	attach()
	return uintptr(C.og_client_domain(text(name), C.size_t(len(name))))
}

func nameCategory(domain uintptr, id uint32, name string) {
	attach()
	C.og_client_name_category(C.uintptr_t(domain), C.uint32_t(id), text(name), C.size_t(len(name)))
}

func push(domain uintptr, name string, o Option) uint64 {
	attach()
	return uint64(C.og_client_push(C.uintptr_t(domain), text(name), C.size_t(len(name)), details(o)))
}

func pop(serial uint64) int { return int(C.og_client_pop(C.uint64_t(serial))) }

func start(domain uintptr, name string, o Option) uint64 {
	attach()
	return uint64(C.og_client_start(C.uintptr_t(domain), text(name), C.size_t(len(name)), details(o)))
}

func end(domain uintptr, id uint64) { C.og_client_end(C.uintptr_t(domain), C.uint64_t(id)) }

func mark(domain uintptr, name string, o Option) {
	attach()
	C.og_client_mark(C.uintptr_t(domain), text(name), C.size_t(len(name)), details(o))
}
