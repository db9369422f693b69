//go:build cgo && linux && (amd64 || arm64)

package capture

// NVTX clients must find the core's two entry points in the program's dynamic
// symbol table. The linker puts a name there only for an //export, unless it is
// told to export everything. A real export would enter the Go runtime, which
// hangs in a forked child and before the runtime is up. So these lend their
// names alone, and the macros keep their wrappers out of the way.

// #define InitializeInjectionNvtx2 otelgpu_unused_export
// #define InitializeInjectionNvtxExtension otelgpu_unused_extension_export
import "C"

//export InitializeInjectionNvtx2
func InitializeInjectionNvtx2() {} //nolint:revive // never called; see above

//export InitializeInjectionNvtxExtension
func InitializeInjectionNvtxExtension() {} //nolint:revive // never called; see above
