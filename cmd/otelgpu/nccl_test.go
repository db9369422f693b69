//go:build linux

package main

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func (m *machine) tracePayloads(args ...string) liveSpans {
	m.Helper()
	m.env = append(m.env, "OTELGPU_DETAIL=all")
	program := testenv.Compile(m.T, "payload", "testdata/payload.c", "-isystem", testenv.CUDAHeaders(m.T, "13.2"),
		"-I"+m.simulator, "-L"+m.simulator, "-lcudasim", "-ldl")
	spans, messages := m.trace(append([]string{program}, args...)...)
	if strings.Contains(messages, "_range") {
		m.Errorf("a range was not closed:\n%s", messages)
	}
	return spans
}

func TestRunServesThePayloadExtension(t *testing.T) {
	spans := newMachine(t, cudasim.Config{}).tracePayloads()
	spans.wantPaths(t, "kernel",
		"gpu window > init > cudaLaunchKernel > in_init", "gpu window > all-reduce > cudaLaunchKernel > in_all_reduce",
		"gpu window > cut short > cudaLaunchKernel > in_cut_short", "gpu window > by payload > cudaLaunchKernel > in_named",
		"gpu window > cudaLaunchKernel > outside")
	for name, bytes := range map[string]any{"all-reduce": int64(4096), "cut short": nil} {
		if a := spans.named(t, name).Attributes; a["gpu.collective.communicator"] != "0xfeedface12345678" || a["gpu.collective.bytes"] != bytes {
			t.Errorf("%s has %v", name, a)
		}
	}
}

func TestRunReceivesTheRangesOfTheRealNCCL(t *testing.T) {
	library := filepath.Join(testenv.Fetched(t, "nccl"), "lib", "libnccl.so.2")
	spans := newMachine(t, cudasim.Config{}).tracePayloads(library)
	spans.wantPaths(t, "kernel", "gpu window > cudaLaunchKernel > outside")
	spans.named(t, "ncclCommFinalize")
	a := spans.named(t, "ncclAllReduce").Attributes
	if a.Text("gpu.range.domain") != "NCCL" || a.Text("gpu.collective.communicator") != "0x0" || a.Int("gpu.collective.bytes") != 4000 {
		t.Errorf("the collective has %v", a)
	}
}
