//go:build cgo && linux && (amd64 || arm64)

package conformance

import (
	"cmp"
	"go/ast"
	"go/constant"
	"go/parser"
	"go/token"
	"go/types"
	"slices"
	"strconv"
	"strings"
	"testing"
)

// A family is the revisions of one struct, from that of CUDA 11.8 on.
type family struct {
	name   string
	oldest int
	skip   []string // fields that the decoder does not read from it
}

// The structs that our offsets apply to, by the start of the offset's name.
var records = []struct {
	prefix   string
	families []family
}{
	{"kernel", []family{{name: "Kernel", oldest: 8}}},
	{"memcpy2", []family{{name: "MemcpyPtoP", oldest: 4}}},
	{"memcpy", []family{
		{name: "Memcpy", oldest: 5},
		{"Memset", 4, []string{"copykind", "srckind", "dstkind"}},
		{"MemcpyPtoP", 4, []string{"correlationid", "graphid"}},
	}},
	{"graph", []family{{name: "GraphTrace"}}},
	{"api", []family{{name: "API"}}},
	{"external", []family{{name: "ExternalCorrelation"}}},
	{"memory", []family{{name: "Memory", oldest: 3}}},
	{"device", []family{{name: "Device", oldest: 4}}},
}

// The starts of our constants' names, and of NVIDIA's.
var enumerations = map[string]string{
	"kind":            "CUPTI_ACTIVITY_KIND_",
	"copyKind":        "CUPTI_ACTIVITY_MEMCPY_KIND_",
	"memoryKind":      "CUPTI_ACTIVITY_MEMORY_KIND_",
	"memoryOperation": "CUPTI_ACTIVITY_MEMORY_OPERATION_TYPE_",
	"externalKind":    "CUPTI_EXTERNAL_CORRELATION_KIND_",
}

// How many bytes the core reads at each of its offsets.
var widthsInC = map[string]int64{
	"API_CBID": 4, "API_CORRELATION_ID": 4, "EXTERNAL_CORRELATION_ID": 4,
	"KERNEL_END": 8, "KERNEL_CORRELATION_ID": 4, "KERNEL_NAME": 8,
	"KERNEL_START": 8, "KERNEL_REGISTERS_PER_THREAD": 2, "KERNEL_DEVICE_ID": 4, "KERNEL_DYNAMIC_SHARED_MEMORY": 4, "KERNEL_GRAPH_ID": 4,
	"MEMCPY_END": 8, "MEMCPY_CORRELATION_ID": 4, "MEMCPY2_CORRELATION_ID": 4,
	"GRAPH_END": 8, "GRAPH_CORRELATION_ID": 4,
	"DEVICE_ID": 4, "DEVICE_UUID": 16, "DEVICE_NAME": 8,
}

// The ways in which the decoder reads a record, and how many bytes each takes.
var readers = map[string]int64{
	`\br\[(\w+)\]`:               1,
	`\bu16\(r, (\w+)\)`:          2,
	`\bu32\(r, (\w+)\)`:          4,
	`\b[ui]64\(r, (\w+)\)`:       8,
	`\[16\]byte\(r\[(\w+):\]\)`:  16,
	`correlation, \w+ :?= (\w+)`: 4, // by way of two variables
	`, graph :?= \w+, (\w+)`:     4,
}

func goConstants(t *testing.T, source string) map[string]int64 {
	t.Helper()
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "", source, 0)
	must(t, err)
	// The file refers to others, which its plain numbers do not need.
	config := types.Config{IgnoreFuncBodies: true, Error: func(error) {}}
	checked, _ := config.Check("", positions, []*ast.File{file}, nil)
	values := map[string]int64{}
	for _, name := range checked.Scope().Names() {
		if c, ok := checked.Scope().Lookup(name).(*types.Const); ok {
			values[name], _ = constant.Int64Val(c.Val())
		}
	}
	return values
}

func (c *checker) checkLayouts() {
	constants := goConstants(c.t, c.ours[layoutGo])
	offsets := map[string]bool{}
	ends := map[string]int64{} // of the last field read, by the name of the record's size
	for pattern, width := range readers {
		for _, name := range matches(pattern, c.ours[recordsGo]) {
			if offset, ok := constants[name]; ok {
				size := c.checkField(name, offset, width) + "Size"
				offsets[name], ends[size] = true, max(ends[size], offset+width)
			} else if !slices.Contains([]string{"0", "correlation", "graph"}, name) {
				c.errorf("the decoder reads at the offset %s, which is not in %s", name, layoutGo)
			}
		}
	}
	for name, value := range constants {
		if end, isSize := ends[name]; isSize && value != end {
			c.errorf("%s is %d, but the last field that is read ends at %d", name, value, end)
		} else if !isSize && !offsets[name] {
			c.checkConstant(enumerator(name), value)
		}
	}
}

func enumerator(name string) string {
	for ours, theirs := range enumerations {
		if rest, ok := strings.CutPrefix(name, ours); ok {
			return theirs + rest
		}
	}
	return name
}

// checkField checks an offset such as kernelGridX in every revision of its
// structs that the release declares, and returns the start of its name.
func (c *checker) checkField(name string, offset, width int64) (prefix string) {
	for _, record := range records {
		field, ok := strings.CutPrefix(plain(name), record.prefix)
		if !ok {
			continue
		}
		for _, f := range record.families {
			if !slices.Contains(f.skip, field) {
				c.checkFamily(f, name, field, offset, width)
			}
		}
		return record.prefix
	}
	c.errorf("%s is in no known record", name)
	return ""
}

func (c *checker) checkFamily(f family, name, field string, offset, width int64) {
	found := false
	for revision := f.oldest; revision < 100; revision++ {
		record := "CUpti_Activity" + f.name + strings.TrimPrefix(strconv.Itoa(revision), "0")
		if c.theirs.types[record] == nil {
			continue
		}
		found = true
		all := fields(c.theirs.types[record])
		if their := cmp.Or(all[plain(name)], all[field]); their.Type == nil {
			c.errorf("%s has no field like %s", record, name)
		} else if their.ByteOffset != offset || their.Type.Size() != width {
			c.errorf("%s is read as %d bytes at %d, but %s.%s has %d at %d", name, width, offset, record, their.Name, their.Type.Size(), their.ByteOffset)
		}
	}
	if !found {
		c.errorf("there is no CUpti_Activity%s for %s", f.name, name)
	}
}
