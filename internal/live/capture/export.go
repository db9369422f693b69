//go:build cgo && linux && (amd64 || arm64)

package capture

// NVTX clients must find nvtx_tool.c's entry point in the program's dynamic
// symbol table. The linker puts a name there only for an //export, unless it is
// told to export everything. A real export would enter the Go runtime, which
// hangs in a forked child and before the runtime is up. So this one lends its
// name alone, and the macro keeps its wrapper out of the way.

// #define InitializeInjectionNvtx2 otelgpu_unused_export
import "C"

//export InitializeInjectionNvtx2
func InitializeInjectionNvtx2() {} //nolint:revive // never called; see above
