//go:build linux && cgo

package model

import (
	"math"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"unsafe"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func TestPTXAssembles(t *testing.T) {
	ptxas := filepath.Join(testenv.Fetched(t, "ptxas"), "bin", "ptxas")
	for _, gpu := range []string{"sm_52", "sm_80", "sm_120"} {
		cmd := exec.Command(ptxas, "--gpu-name", gpu, "--warning-as-error", "--output-file", filepath.Join(t.TempDir(), "cubin"), "model.ptx")
		if out, err := cmd.CombinedOutput(); err != nil {
			t.Errorf("%s: %v\n%s", gpu, err, out)
		}
	}
}

// With no GPU at hand, an interpreter runs the PTX behind the simulated driver. That
// checks the kernels' logic and all that gpu.go passes them.
func TestTheGPUEngineAgreesWithTheCPU(t *testing.T) {
	cudasim.Run(t, cudasim.Config{}, func(gpu *cudasim.GPU) {
		gpu.Compute(func(op cudasim.Op, param func(int) unsafe.Pointer) { parseKernel(op.Name).launch(op, param) })
		m := New()
		engine, err := newGPUEngine(m)
		if err != nil {
			t.Fatal(err)
		}
		defer engine.Close()

		inputs := RandomInputs(3, 3)
		got, err := engine.Forward(t.Context(), inputs)
		if err == nil {
			err = Compare(got, m.Forward(inputs))
		}
		if err != nil {
			t.Error(err)
		}
	})
}

// A kernel is PTX of the few instructions that model.ptx uses. Registers, parameters,
// constants and labels are all cells, which hold a value's bits.
type kernel struct {
	cells  map[string]*uint64
	params []string // each a type and a name
	code   []instruction
}

type instruction struct {
	guard    *uint64
	negated  bool
	opcode   string
	operands [4]*uint64
}

func (k *kernel) cell(name string) *uint64 {
	if k.cells[name] == nil {
		value, _ := strconv.ParseUint(strings.Replace(name, "0f", "0x", 1), 0, 64) // 0 unless it is a constant
		k.cells[name] = &value
	}
	return k.cells[name]
}

func parseKernel(name string) *kernel {
	k := &kernel{cells: map[string]*uint64{}}
	entry := regexp.MustCompile(`(?s)\.entry ` + name + `\((.*?)\)\s*\{(.*?)\}`).FindStringSubmatch(ptx)
	k.params = regexp.MustCompile(`u\d\d \w+`).FindAllString(entry[1], -1)
	for line := range strings.Lines(entry[2]) {
		line, _, _ = strings.Cut(line, "//")
		words := strings.FieldsFunc(line, func(r rune) bool { return strings.ContainsRune(" \t\n,;[]", r) })
		if len(words) == 0 || words[0] == ".reg" {
			continue
		}
		if label, ok := strings.CutSuffix(words[0], ":"); ok {
			*k.cell(label) = uint64(len(k.code))
			continue
		}
		var in instruction
		if guard, ok := strings.CutPrefix(words[0], "@"); ok {
			guard, in.negated = strings.CutPrefix(guard, "!")
			in.guard, words = k.cell(guard), words[1:]
		}
		in.opcode = words[0]
		for i, word := range append(words[1:], "0", "0", "0", "0")[:4] {
			in.operands[i] = k.cell(word)
		}
		k.code = append(k.code, in)
	}
	return k
}

func (k *kernel) launch(op cudasim.Op, param func(int) unsafe.Pointer) {
	for i, p := range k.params {
		if kind, name, _ := strings.Cut(p, " "); kind == "u32" {
			*k.cell(name) = uint64(*(*uint32)(param(i)))
		} else {
			*k.cell(name) = *(*uint64)(param(i))
		}
	}
	*k.cell("%ntid.x") = uint64(op.Block[0])
	for y := range uint64(op.Grid[1]) {
		for x := range uint64(op.Grid[0]) {
			for thread := range uint64(op.Block[0]) {
				*k.cell("%ctaid.y"), *k.cell("%ctaid.x"), *k.cell("%tid.x") = y, x, thread
				k.runThread()
			}
		}
	}
}

func (k *kernel) runThread() {
	float := func(bits uint64) float64 { return float64(math.Float32frombits(uint32(bits))) }
	bits := func(f float64) uint64 { return uint64(math.Float32bits(float32(f))) }
	memory := func(address *uint64) *uint32 { return *(**uint32)(unsafe.Pointer(address)) }
	for pc := 0; ; {
		in := &k.code[pc]
		pc++
		if in.guard != nil && (*in.guard != 0) == in.negated {
			continue
		}
		d, a, b, c := in.operands[0], *in.operands[1], *in.operands[2], *in.operands[3]
		switch in.opcode {
		case "ret":
			return
		case "bra":
			pc = int(*d)
		case "mov.u32", "mov.u64", "mov.f32", "ld.param.u32", "ld.param.u64", "cvta.to.global.u64":
			*d = a
		case "ld.global.f32":
			*d = uint64(*memory(in.operands[1]))
		case "st.global.f32":
			*memory(d) = uint32(a)
		case "setp.ge.u32", "setp.ge.u64":
			if *d = 0; a >= b {
				*d = 1
			}
		case "add.u32":
			*d = uint64(uint32(a + b))
		case "add.u64":
			*d = a + b
		case "mul.lo.u32", "mad.lo.u32":
			*d = uint64(uint32(a*b + c))
		case "mul.wide.u32", "mad.wide.u32":
			*d = a*b + c
		case "add.f32":
			*d = bits(float(a) + float(b))
		case "sub.f32":
			*d = bits(float(a) - float(b))
		case "mul.f32", "fma.rn.f32":
			*d = bits(float(a)*float(b) + float(c))
		case "div.rn.f32":
			*d = bits(float(a) / float(b))
		case "max.f32":
			*d = bits(max(float(a), float(b)))
		case "ex2.approx.f32":
			*d = bits(math.Exp2(float(a)))
		default:
			panic("the interpreter lacks " + in.opcode)
		}
	}
}
