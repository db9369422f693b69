//go:build !(cgo && linux && (amd64 || arm64))

package nvtx

func createDomain(string) uintptr          { return 0 }
func nameCategory(uintptr, uint32, string) {}
func push(uintptr, string, Option) uint64  { return 0 }
func pop(uint64) int                       { return 0 }
func start(uintptr, string, Option) uint64 { return 0 }
func end(uintptr, uint64)                  {}
func mark(uintptr, string, Option)         {}
