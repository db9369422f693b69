//go:build linux && cgo

package nvmlmetrics

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdint.h>
#include <stdlib.h>

// The loader's error belongs to the thread, so it is fetched in the same call.
static const char *open_library(const char *path, void **library) {
	return (*library = dlopen(path, RTLD_LAZY | RTLD_NODELETE)) ? NULL : dlerror();
}

// Every function that we use takes at most four integers or pointers, and ignores the rest.
static int call(void *function, uintptr_t a, uintptr_t b, uintptr_t c, uintptr_t d) {
	return ((int (*)(uintptr_t, uintptr_t, uintptr_t, uintptr_t))function)(a, b, c, d);
}
*/
import "C"

import (
	"errors"
	"reflect"
	"runtime"
	"unsafe"
)

// A sharedLibrary is NVML itself. Its functions are looked up by name, so a program that
// imports this package links in the ordinary way and starts where there is no NVML.
type sharedLibrary struct{ handle unsafe.Pointer }

func openLibrary(path string) (sharedLibrary, error) {
	name := C.CString(path)
	defer C.free(unsafe.Pointer(name))
	runtime.LockOSThread() // The text lasts until this thread's next call of the loader.
	defer runtime.UnlockOSThread()
	var l sharedLibrary
	if problem := C.open_library(name, &l.handle); problem != nil {
		return l, errors.New(C.GoString(problem))
	}
	return l, nil
}

func (l sharedLibrary) call(function string, args ...any) result {
	name := C.CString(function)
	defer C.free(unsafe.Pointer(name))
	address := C.dlsym(l.handle, name)
	if address == nil {
		return errorFunctionNotFound
	}
	var words [4]C.uintptr_t
	var pinner runtime.Pinner
	defer pinner.Unpin()
	for i, arg := range args {
		switch value := reflect.ValueOf(arg); {
		case value.Kind() == reflect.Pointer:
			pinner.Pin(arg)
			words[i] = C.uintptr_t(value.Pointer())
		case value.CanInt():
			words[i] = C.uintptr_t(value.Int())
		default:
			words[i] = C.uintptr_t(value.Uint())
		}
	}
	return result(C.call(address, words[0], words[1], words[2], words[3]))
}
