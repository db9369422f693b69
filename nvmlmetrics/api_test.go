//go:build linux && cgo

package nvmlmetrics

import (
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func TestDeclarationsMatchNVIDIAs(t *testing.T) {
	headers := testenv.CUDAHeaders(t, "12.9")
	theirs, err := os.ReadFile(headers + "/nvml.h")
	if err != nil {
		t.Fatal(err)
	}
	ours, err := os.ReadFile("api.go")
	if err != nil {
		t.Fatal(err)
	}
	plain := strings.NewReplacer("_", "", "nvml", "")
	spelling := map[string]string{}
	for _, name := range regexp.MustCompile(`\b(NVML_|nvmlClocks)\w+`).FindAllString(string(theirs), -1) {
		spelling[plain.Replace(strings.ToLower(name))] = name
	}

	source := "#include <stddef.h>\n#include <nvml.h>\n"
	assert := func(expression string, value any) {
		source += fmt.Sprintf("_Static_assert(%s == %v, %[1]q);\n", expression, value)
	}
	constants := regexp.MustCompile(`(?m)^\t(\w+) +(?:result )?= (\w+)$`).FindAllStringSubmatch(string(ours), -1)
	for _, c := range constants {
		name, known := spelling[strings.ToLower(c[1])]
		if !known {
			t.Fatalf("NVML has no constant like %s", c[1])
		}
		assert(name, c[2])
	}
	assert("nvmlMemory_v2", memoryV2)
	assert("NVML_DEVICE_UUID_V2_BUFFER_SIZE", len(textBuffer{}))
	for name, value := range map[string]any{
		"nvmlUtilization_t": utilizationRates{}, "nvmlViolationTime_t": violationTime{}, "nvmlMemory_t": memoryInfo{}, "nvmlMemory_v2_t": memoryInfoV2{},
	} {
		assert("sizeof("+name+")", reflect.TypeOf(value).Size())
		for field := range reflect.TypeOf(value).Fields() {
			assert("offsetof("+name+", "+field.Name+")", field.Offset)
		}
	}
	cc := testenv.CCCommand(t, "-fsyntax-only", "-isystem", headers, "-xc", "-")
	cc.Stdin = strings.NewReader(source)
	if out, err := cc.CombinedOutput(); err != nil || len(constants) < 20 {
		t.Errorf("%d constants were checked: %v\n%s", len(constants), err, out)
	}
}
