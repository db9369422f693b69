//go:build cgo && linux && (amd64 || arm64)

// Makes a Go program the NVTX tool of its own process. This file is no part of
// the core.
#include "base.h"

// An empty path makes a client look for the tool in the main program. It is set
// before the Go runtime starts a thread that could be reading the environment,
// and in a copy of the environment that Go never sees or hands to a child.
// A child that C code starts does inherit it, finds no tool, and runs as usual.
__attribute__((constructor)) static void offer_to_be_the_tool(void) {
	const char *tracer = getenv("CUDA_INJECTION64_PATH");
	if (!tracer || !*tracer) setenv(OG_NVTX_VARIABLE, "", 0);
}
