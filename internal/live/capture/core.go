//go:build cgo && linux && (amd64 || arm64)

package capture

/*
#cgo CFLAGS: -std=gnu11
#cgo LDFLAGS: -ldl -lpthread
#cgo noescape og_scope_push
#cgo nocallback og_scope_push
#cgo noescape og_collect
#cgo nocallback og_collect
#cgo noescape og_next
#cgo nocallback og_next
#include <stdlib.h>
#include "capture.h"
*/
import "C"

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
)

var otherTool = os.Getenv("NVTX_INJECTION64_PATH") != ""

// NVTXEntry returns the C function with which an NVTX client attaches to the core.
func NVTXEntry() unsafe.Pointer { return C.InitializeInjectionNvtx2 }

// Candidates returns the libraries that Open would try, in order. It loads none.
func Candidates(library string) []Candidate {
	path := C.CString(library)
	defer C.free(unsafe.Pointer(path))
	found := new(C.struct_og_candidates)
	loading.Lock()
	defer loading.Unlock()
	C.og_search(path, found)
	list := make([]Candidate, found.count)
	for i := range list {
		list[i] = candidate(&found.list[i])
	}
	return list
}

func candidate(c *C.struct_og_candidate) Candidate {
	return Candidate{Path: C.GoString(&c.path[0]), Origin: C.GoString(c.origin), Major: int(c.major)}
}

func load(library string) (Info, error) {
	path := C.CString(library)
	defer C.free(unsafe.Pointer(path))
	var info C.struct_og_info
	var e C.struct_og_error
	err := check(C.og_load(path, true, &info, &e), &e)
	return Info{Driver: int(info.driver), CUPTI: stream.CUPTIVersion(info.cupti), Library: candidate(&info.library)}, err
}

func check(ok C.bool, e *C.struct_og_error) error {
	if ok {
		return nil
	}
	text := unsafe.Slice((*byte)(unsafe.Pointer(&e.text[0])), len(e.text))
	return errors.New(unix.ByteSliceToString(text))
}

func start(wholeGraphs bool) error {
	var e C.struct_og_error
	return check(C.og_start(C.struct_og_options{whole_graphs: C.bool(wholeGraphs)}, &e), &e)
}

func pause() error {
	var e C.struct_og_error
	return check(C.og_pause(&e), &e)
}

func resume() error {
	var e C.struct_og_error
	return check(C.og_resume(&e), &e)
}

func stop() error {
	var e C.struct_og_error
	return check(C.og_stop(&e), &e)
}

func collect(flush bool) error {
	var e C.struct_og_error
	return check(C.og_collect(C.bool(flush), &e), &e)
}

func next() []byte {
	var data *C.uint8_t
	size := C.og_next(&data)
	return unsafe.Slice((*byte)(data), size)
}

// backlogSignal returns nil if descriptors have run out. Reads are then on time alone.
func backlogSignal() *os.File {
	fd, err := unix.FcntlInt(uintptr(C.og_backlog_fd()), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	return os.NewFile(uintptr(fd), "capture backlog")
}

func pushScope(name string, scope []byte) Scope {
	return Scope(C.og_scope_push(
		(*C.char)(unsafe.Pointer(unsafe.StringData(name))), C.size_t(len(name)),
		(*C.uint8_t)(unsafe.SliceData(scope)), C.size_t(len(scope))))
}

func popScope(id Scope) { C.og_scope_pop(C.uint64_t(id)) }
