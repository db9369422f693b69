package main

/*
#cgo LDFLAGS: -ldl
#include <dlfcn.h>
#include <stdlib.h>

static const char *call_library(void) {
	void *library = dlopen(getenv("SERVICE_LIBRARY"), RTLD_NOW);
	void (*infer)(void) = library ? dlsym(library, "infer") : NULL;
	if (!infer) return dlerror();
	infer();
	return NULL;
}
*/
import "C"

import "errors"

func infer() error {
	if failure := C.call_library(); failure != nil {
		return errors.New(C.GoString(failure))
	}
	return nil
}
