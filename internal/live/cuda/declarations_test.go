//go:build linux && cgo

package cuda

import (
	"debug/elf"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

const checkDeclarations = `
#include <cuda.h>
#include "driver.h"

#define SAME_SIZE(ours, theirs) _Static_assert(sizeof(ours) == sizeof(theirs), #theirs);
CUDA_TYPES(SAME_SIZE)

#define SAME_TYPE(name, parameters, arguments) \
  _Static_assert(__builtin_types_compatible_p(__typeof__(name), CUresult parameters), #name);
CUDA_FUNCTIONS(SAME_TYPE)

// cuda.h renames a function that has a newer version, and our name must be that one.
// cuEventElapsedTime_v2 came only with 12.8, and differs only in the errors it reports.
// The first cuDeviceGetUuid is wanted beside the second, to tell a MIG instance from a GPU.
#undef cuEventElapsedTime
#undef cuDeviceGetUuid
#define TEXT(name) #name
#define IS_NEWEST(name, parameters, arguments) _Static_assert(sizeof #name == sizeof TEXT(name), #name);
CUDA_FUNCTIONS(IS_NEWEST)
`

var constants = map[string]int{
	"CUDA_ERROR_NOT_INITIALIZED":                   int(ErrNotInitialized),
	"CUDA_ERROR_STUB_LIBRARY":                      int(ErrStubLibrary),
	"CUDA_ERROR_NO_DEVICE":                         int(ErrNoDevice),
	"CUDA_ERROR_INVALID_CONTEXT":                   int(ErrInvalidContext),
	"CUDA_ERROR_NOT_FOUND":                         int(ErrNotFound),
	"CUDA_ERROR_NOT_READY":                         int(errNotReady),
	"CUDA_ERROR_STREAM_CAPTURE_IMPLICIT":           int(errCaptureImplicit),
	"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR": attributeCapabilityMajor,
	"CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR": attributeCapabilityMinor,
	"CU_STREAM_NON_BLOCKING":                       streamNonBlocking,
	"CU_STREAM_CAPTURE_STATUS_NONE":                0,
	"CU_STREAM_CAPTURE_MODE_GLOBAL":                int(CaptureGlobal),
	"CU_STREAM_CAPTURE_MODE_THREAD_LOCAL":          int(CaptureThreadLocal),
	"CU_STREAM_CAPTURE_MODE_RELAXED":               int(CaptureRelaxed),
}

func TestDeclarationsMatchNVIDIAs(t *testing.T) {
	source := checkDeclarations
	for name, value := range constants {
		source += fmt.Sprintf("_Static_assert(%s == %d, %[1]q);\n", name, value)
	}
	for _, version := range []string{"12.1", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2"} {
		t.Run(version, func(t *testing.T) {
			target := findTarget(t, version)
			cc := testenv.CCCommand(t, "-fsyntax-only", "-isystem", filepath.Join(target, "include"), "-I.", "-xc", "-")
			cc.Stdin = strings.NewReader(source)
			if out, err := cc.CombinedOutput(); err != nil {
				t.Errorf("%v\n%s", err, out)
			}
			library, err := elfSymbols(filepath.Join(target, "lib", "stubs", "libcuda.so"))
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range declaredFunctions(t) {
				if !library[name] {
					t.Errorf("NVIDIA's libcuda does not export %s", name)
				}
			}
		})
	}
}

func TestOurCCompilesWithoutWarnings(t *testing.T) {
	testenv.CC(t, "-O2", "-c", "-o", os.DevNull, "driver.c")
}

func findTarget(t *testing.T, version string) string {
	targets, _ := filepath.Glob(filepath.Join(testenv.Fetched(t, "cuda-"+version), "targets", "*"))
	if len(targets) != 1 {
		t.Fatalf("want one folder under targets, got %q", targets)
	}
	return targets[0]
}

func declaredFunctions(t *testing.T) []string {
	header, err := os.ReadFile("driver.h")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, match := range regexp.MustCompile(`X\((cu[A-Z]\w+),`).FindAllSubmatch(header, -1) {
		names = append(names, string(match[1]))
	}
	if len(names) == 0 {
		t.Fatal("found no functions in driver.h")
	}
	return names
}

func elfSymbols(path string) (map[string]bool, error) {
	f, err := elf.Open(path)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	symbols, err := f.DynamicSymbols()
	defined := map[string]bool{}
	for _, s := range symbols {
		defined[s.Name] = s.Section != elf.SHN_UNDEF
	}
	return defined, err
}
