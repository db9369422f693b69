//go:build cgo && linux && (amd64 || arm64)

package conformance

import (
	"fmt"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/live/capture/stream"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

// The files in which we declare NVIDIA's interfaces. Every declaration in them is
// found by the check, and one for which it knows no counterpart is a failure.
const (
	cuptiABI   = "internal/live/capture/abi.h"
	nvtxABI    = "internal/live/capture/nvtx_abi.h"
	payloadABI = "internal/live/capture/nvtx_payload_abi.h"
	layoutGo   = "internal/live/capture/stream/layout.go"
	recordsGo  = "internal/live/capture/stream/records.go"
	rangesGo   = "internal/live/capture/stream/ranges.go"
	nvtxGo     = "nvtx/nvtx.go"
	simulator  = "internal/cudasim/csrc/nvidia.h"
)

func ourSources(t *testing.T) map[string]string {
	sources := map[string]string{}
	for _, path := range []string{cuptiABI, nvtxABI, payloadABI, layoutGo, recordsGo, rangesGo, nvtxGo, simulator} {
		sources[path] = read(t, filepath.Join(testenv.Root(), path))
	}
	return sources
}

// Each macro in our headers, and C that turns what it lists into declarations.
var macros = map[string]string{
	"OTELGPU_ABI_H":               "",
	"OTELGPU_NVTX_ABI_H":          "",
	"OTELGPU_NVTX_PAYLOAD_ABI_H":  "",
	"OG_NVTX_PAYLOAD":             "OG_NVTX_PAYLOAD(PAYLOAD)",
	"OG_NVTX_VARIABLE":            "", // see checkNVTX
	"OG_NVTX_ENTRY":               "",
	"OG_DRIVER_FUNCTIONS":         "OG_DRIVER_FUNCTIONS(REQUIRED)",
	"OG_CUPTI_FUNCTIONS":          "OG_CUPTI_FUNCTIONS(REQUIRED)",
	"OG_CUPTI_OPTIONAL_FUNCTIONS": "OG_CUPTI_OPTIONAL_FUNCTIONS(OPTIONAL)",
	"OG_NVTX_CORE":                "OG_NVTX_CORE(CORE)",
	"OG_NVTX_CORE2":               "OG_NVTX_CORE2(CORE2)",
}

const expanders = `
#define REQUIRED(name, parameters) typedef int required_##name parameters;
#define OPTIONAL(name, parameters) typedef int optional_##name parameters;
#define CORE(slot, name, result, parameters) typedef result (*slot_##name) parameters; enum { OG_NVTX_CBID_CORE_##name = slot };
#define CORE2(slot, name, result, parameters) typedef result (*slot_##name) parameters; enum { OG_NVTX_CBID_CORE2_##name = slot };
#define PAYLOAD(slot, name, result, parameters) typedef result (*slot_##name) parameters; enum { OG_NVTX3EXT_CBID_nvtx##name = slot };
`

// NVIDIA's name for each type of ours.
var typeNames = map[string]string{
	"og_subscriber_fn":            "CUpti_CallbackFunc",
	"og_request_fn":               "CUpti_BuffersCallbackRequestFunc",
	"og_complete_fn":              "CUpti_BuffersCallbackCompleteFunc",
	"og_nvtx_fn":                  "NvtxFunctionPointer",
	"og_nvtx_exports_fn":          "NvtxGetExportTableFunc_t",
	"og_nvtx_entry_fn":            "NvtxInitializeInjectionNvtxFunc_t",
	"struct og_nvtx_attributes":   "nvtxEventAttributes_t",
	"struct og_nvtx_callbacks":    "NvtxExportTableCallbacks",
	"struct og_nvtx_version_info": "NvtxExportTableVersionInfo",
	"struct og_nvtx_payload_data": "nvtxPayloadData_t",
	"struct og_nvtx_schema_entry": "nvtxPayloadSchemaEntry_t",
	"struct og_nvtx_schema":       "nvtxPayloadSchemaAttr_t",
	"struct og_nvtx_segment":      "nvtxExtModuleSegment_t",
	"struct og_nvtx_module":       "nvtxExtModuleInfo_t",
	"struct og_notification":      "notification",
}

// Constants and types that older releases lack, with the first of ours that has them.
var introduced = map[string]release{
	"CUPTI_ACTIVITY_ATTR_PER_THREAD_ACTIVITY_BUFFER": "12.4",
	"CUPTI_ERROR_MIG_DEVICE_NOT_SUPPORTED":           "12.8",
	"CUPTI_ERROR_SLI_DEVICE_NOT_SUPPORTED":           "12.8",
	"CUPTI_ERROR_WSL_DEVICE_NOT_SUPPORTED":           "12.8",
	"CUPTI_CB_DOMAIN_STATE":                          "12.2",
	"CUPTI_CBID_STATE_FATAL_ERROR":                   "12.2",
	"struct og_notification":                         "12.2",
}

// A checker compares our declarations with those of one release.
type checker struct {
	t        *testing.T
	release  release
	ours     map[string]string
	theirs   declarations
	spelling map[string]string // of their constants, by plain name
	exported map[string]bool
	problems []string
}

func newChecker(t *testing.T, r release) *checker {
	c := &checker{t: t, release: r, ours: ourSources(t), exported: exports(t, r.cupti(t))}
	if stub := r.find(t, "lib/stubs/libcuda.so"); stub != "" {
		maps.Copy(c.exported, exports(t, stub))
	}
	var source string
	if c.has("cupti.h") {
		source += "#include <cupti.h>\n"
		if r >= introduced["struct og_notification"] {
			source += "typedef __typeof__(((CUpti_StateData *)0)->notification) notification;\n"
		}
		for _, name := range matches(`\b(cu\w+), \(`, c.ours[cuptiABI]) {
			if c.exported[name] {
				source += fmt.Sprintf("typedef __typeof__(%s) function_%[1]s;\n", name)
			}
		}
	}
	if c.has(payloadHeader) {
		source += "#include <" + payloadHeader + ">\n" + asConstants(c.ours[payloadABI])
	}
	if c.has("nvtx3") {
		source += "#include <nvtx3/nvToolsExt.h>\nenum { version = NVTX_VERSION };\n#undef NVTX_VERSION\nenum { NVTX_VERSION = version };\n"
	}
	if source != "" {
		c.theirs = declare(t, source, r.includes(t)...)
	}
	c.spelling = map[string]string{}
	for name := range c.theirs.constants {
		c.spelling[plain(name)] = name
	}
	return c
}

const payloadHeader = "nvtx3/nvToolsExtPayload.h"

// asConstants returns C that turns NVIDIA's macros for the numbers in the payload header
// into constants of the same names, since a macro leaves no debug information.
func asConstants(ours string) (source string) {
	names := matches(`OG_(NVTX\w+) =`, ours)
	for _, function := range matches(`X\(\d+, (\w+)`, ours) {
		names = append(names, "NVTX3EXT_CBID_nvtx"+function)
	}
	for _, name := range names {
		source += fmt.Sprintf("enum { value_%s = %[1]s };\n#undef %[1]s\nenum { %[1]s = value_%[1]s };\n", name)
	}
	return source
}

func (c *checker) has(header string) bool { return c.release.find(c.t, "include/"+header) != "" }

func (c *checker) errorf(format string, args ...any) {
	c.problems = append(c.problems, fmt.Sprintf(format, args...))
}

func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	return found
}

// check returns all that is wrong, as far as the release has the means to tell.
func (c *checker) check() []string {
	c.problems = nil
	cupti := c.compile(cuptiABI)
	for name := range cupti.types {
		// 11.8 comes with no stub of the driver.
		if function, ok := strings.CutPrefix(name, "required_"); ok && !c.exported[function] &&
			(strings.HasPrefix(function, "cupti") || c.release != "11.8") {
			c.errorf("the library has no %s", function)
		}
	}
	if c.has("cupti.h") {
		c.checkC(cupti)
		c.checkLayouts()
	}
	if c.has("nvtx3") {
		c.checkC(c.compile(nvtxABI))
		c.checkNVTX()
	}
	if c.has(payloadHeader) {
		c.checkC(c.compile(payloadABI))
	}
	if c.release == "12.9" { // which the simulator's own declarations follow
		c.checkSimulator()
	}
	return c.problems
}

// compile returns what a header of ours declares, less what it includes.
func (c *checker) compile(header string) declarations {
	source := c.ours[header] + expanders
	for _, macro := range matches(`(?m)^\s*#\s*define\s+(\w+)`, c.ours[header]) {
		expansion, known := macros[macro]
		if !known {
			c.errorf("nothing checks the macro %s", macro)
		}
		source += expansion + "\n"
	}
	d := declare(c.t, source)
	system := declare(c.t, strings.Join(matches(`(?m)^(#include .*)`, source), "\n"))
	for name := range system.constants {
		delete(d.constants, name)
	}
	for name := range system.types {
		delete(d.types, name)
	}
	return d
}

func (c *checker) checkC(ours declarations) {
	for name, value := range ours.constants {
		name = strings.TrimPrefix(name, "OG_")
		switch field, isOffset := strings.CutPrefix(name, "OFFSET_"); {
		case isOffset:
			c.checkField(field, value, widthsInC[field])
		case matches(`^CUPTI_(\d)`, name) != nil:
			c.checkVersion(name, value)
		case c.release >= introduced[name]:
			c.checkConstant(name, value)
		}
	}
	for name, our := range ours.types {
		counterpart := typeNames[name]
		switch kind, function, _ := strings.Cut(name, "_"); {
		case c.release < introduced[name], kind == "optional" && !c.exported[function] && c.release != newest():
			continue
		case kind == "required", kind == "optional":
			counterpart = "function_" + function
		case kind == "slot":
			counterpart = "nvtx" + function + "_impl_fntype"
		}
		if their := c.theirs.types[counterpart]; their == nil {
			c.errorf("%s has no known counterpart", name)
		} else if !standsFor(our, their) {
			c.errorf("%s is %s, but NVIDIA's is %s", name, underlying(our), underlying(their))
		}
	}
}

func (c *checker) checkConstant(name string, value int64) {
	if spelled, ok := c.spelling[plain(name)]; !ok {
		c.errorf("NVIDIA has no constant like %s", name)
	} else if their := c.theirs.constants[spelled]; value != their {
		c.errorf("%s is %d, not %d", spelled, their, value)
	}
}

// history returns the API version of each release, such as "12.8" or "13.1 Update 1",
// from the list in the newest header.
func history(t *testing.T) map[string]int64 {
	versions := map[string]int64{}
	line := regexp.MustCompile(`v(\d+) +: CUDA Toolkit ([\d.]+)(?:.*[uU]pdate (\d))?`)
	for _, m := range line.FindAllStringSubmatch(read(t, newest().find(t, "include/cupti_version.h")), -1) {
		versions[strings.TrimSuffix(m[2]+" Update "+m[3], " Update ")], _ = strconv.ParseInt(m[1], 10, 64)
	}
	return versions
}

func (c *checker) checkVersion(name string, value int64) {
	named := strings.NewReplacer("CUPTI_", "", "_UPDATE_", " Update ", "_0_0", ".0", "_", ".").Replace(name)
	if their := history(c.t)[named]; value != their {
		c.errorf("%s: the API version of %s is %d, not %d", name, named, their, value)
	}
}

func (c *checker) checkNVTX() {
	loader := read(c.t, c.release.find(c.t, "include/nvtx3/nvtxDetail/nvtxInit.h"))
	for _, text := range matches(`#define \w+ (".*")`, c.ours[nvtxABI]) {
		if !strings.Contains(loader, text) {
			c.errorf("NVTX never looks for %s", text)
		}
	}
	for _, file := range []string{rangesGo, nvtxGo} {
		for name, value := range goConstants(c.t, c.ours[file]) {
			if kind, ok := strings.CutPrefix(name, "payload"); ok {
				c.checkConstant("NVTX_PAYLOAD_TYPE_"+strings.Replace(kind, "Uint", "UnsignedInt", 1), value)
			}
		}
	}
}

// checkSimulator checks the types. The simulator checks its own constants and
// functions whenever it is compiled against NVIDIA's headers.
func (c *checker) checkSimulator() {
	theirs := declare(c.t, c.ours[simulator], append(c.release.includes(c.t), "-DSIM_NVIDIA_HEADERS")...)
	for name, our := range declare(c.t, c.ours[simulator]).types {
		their := theirs.types[name]
		switch {
		case their == nil || their.Size() != our.Size():
			c.errorf("the simulator's %s has %d bytes, unlike NVIDIA's", name, our.Size())
		case strings.HasSuffix(name, "_record"):
			theirFields := fields(their)
			for key, f := range fields(our) {
				g, ok := theirFields[key]
				padding := key == "whole" || strings.HasPrefix(key, "before")
				if !padding && (!ok || f.ByteOffset != g.ByteOffset || !standsFor(f.Type, g.Type)) {
					c.errorf("the simulator's %s.%s is %s at %d, but NVIDIA's is %v at %d", name, f.Name, f.Type, f.ByteOffset, g.Type, g.ByteOffset)
				}
			}
		case !standsFor(our, their):
			c.errorf("the simulator's %s is %s, but NVIDIA's is %s", name, underlying(our), underlying(their))
		}
	}
}

func TestDeclarationsMatchNVIDIAs(t *testing.T) {
	for _, r := range releases {
		t.Run(string(r), func(t *testing.T) {
			t.Parallel()
			c := newChecker(t, r)
			// These two are published without headers. Later ones declare their records too.
			if !c.has("cupti.h") && r != "11.8" && r != "13.0" {
				t.Fatal("CUPTI's headers are missing")
			}
			for _, problem := range c.check() {
				t.Error(problem)
			}
		})
	}
}

func TestEveryVersionHasItsName(t *testing.T) {
	versions := history(t)
	for name, version := range versions {
		if got := stream.CUPTIVersion(version).String(); version > versions["11.8"] && got != name {
			t.Errorf("version %d is called %q, want %q", version, got, name)
		}
	}
	if latest := slices.Max(slices.Collect(maps.Values(versions))); int64(stream.NewestCUPTI) != latest {
		t.Errorf("NewestCUPTI is %d, but the newest headers are those of %d", stream.NewestCUPTI, latest)
	}
}

func TestTheCheckFindsMistakes(t *testing.T) {
	t.Parallel()
	c := newChecker(t, "12.9")
	mistakes := []struct{ file, right, wrong, report string }{
		{cuptiABI, "KIND_MEMCPY2 = 22", "KIND_MEMCPY2 = 23", "MEMCPY2 is 22"},
		{cuptiABI, "KERNEL_NAME = 104", "KERNEL_NAME = 96", "KERNEL_NAME"},
		{cuptiABI, "OG_CUPTI_12_8 = 26", "OG_CUPTI_12_8 = 25", "12.8 is 26"},
		{cuptiABI, "(int kind, uint64_t id)", "(int kind, uint32_t id)", "PushExternalCorrelationId"},
		{cuptiABI, "size_t *dropped", "uint32_t *dropped", "GetNumDroppedRecords"},
		{cuptiABI, "X(cuptiUnsubscribe,", "X(cuptiUnsubscribed,", "no cuptiUnsubscribed"},
		{cuptiABI, "#endif", "enum { NEW = 1 };\n#endif", "like NEW"},
		{cuptiABI, "#endif", "#define OG_NEW 1\n#endif", "macro OG_NEW"},
		{nvtxABI, "#endif", "struct og_new { int i; };\n#endif", "og_new"},
		{nvtxABI, "X(9, RangePushA", "X(8, RangePushA", "RangePushA is 9"},
		{nvtxABI, "MarkW, void, (const wchar_t", "MarkW, void, (const char", "slot_MarkW"},
		{nvtxABI, "payload_type, reserved", "reserved, payload_type", "struct og_nvtx_attributes is"},
		{nvtxABI, "INJECTION64_PATH", "INJECTION_PATH", "never looks for"},
		{layoutGo, "= 156", "= 152", "kernelGraphID"},
		{layoutGo, "= 176", "= 192", "deviceSize"},
		{layoutGo, "copyKindPtoP = 10", "copyKindPtoP = 11", "PTOP is 10"},
		{layoutGo, "package stream", "package stream\nconst kernelNew = 4", "kernelNew"},
		{recordsGo, "u64(r, memoryBytes)", "u32(r, memoryBytes)", "memoryBytes"},
		{recordsGo, "u32(r, apiThreadID)", "u32(r, 24)", "offset 24"},
		{nvtxGo, "payloadDouble = 3", "payloadDouble = 6", "DOUBLE is 3"},
		{simulator, "AT(92,", "AT(88,", "kernel_record.correlationId"},
	}
	for _, m := range mistakes {
		if !strings.Contains(c.ours[m.file], m.right) {
			t.Fatalf("%s no longer has %q", m.file, m.right)
		}
		c.ours[m.file] = strings.Replace(c.ours[m.file], m.right, m.wrong, 1)
	}
	problems := strings.Join(c.check(), "\n")
	for _, m := range mistakes {
		if !strings.Contains(problems, m.report) {
			t.Errorf("%q in %s went unnoticed among:\n%s", m.wrong, m.file, problems)
		}
	}
}
