//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"encoding/hex"
	"errors"
	"flag"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/live/cuda"
	"github.com/otelgpu/go-otelgpu/internal/live/workload"
)

const visibleVariable = "CUDA_VISIBLE_DEVICES"

// devices reorders and hides GPUs. It uses none that was hidden to begin with.
func devices() error {
	if err := cuda.Init(); err != nil {
		return err
	}
	list, err := cuda.Devices()
	if err != nil {
		return err
	}
	names := strings.FieldsFunc(os.Getenv(visibleVariable), func(r rune) bool { return r == ',' })
	for i := len(names); i < len(list); i++ {
		names = append(names, strconv.Itoa(i))
	}
	names = names[:min(len(list), 2)]
	orders := map[string][]string{"in-order": names}
	if len(names) == 2 {
		orders["reversed"], orders["one-hidden"] = []string{names[1], names[0]}, names[1:]
	} else {
		skip("reordered and hidden GPUs, which need two")
	}
	for _, name := range []string{"in-order", "reversed", "one-hidden"} {
		if order := orders[name]; order != nil {
			runExperiment([]string{visibleVariable + "=" + strings.Join(order, ",")}, "visible-devices", name)
		}
	}
	return nil
}

// visibleDevices runs a kernel on each visible GPU.
func visibleDevices() error {
	setting := visibleVariable + "=" + os.Getenv(visibleVariable)
	r, err := newRecorder("devices-" + flag.Arg(1))
	if err := errors.Join(err, cuda.Init()); err != nil {
		return err
	}
	list, err := cuda.Devices()
	if err != nil {
		return err
	}
	for _, d := range list {
		gpu, err := workload.Open(d.Ordinal)
		if broke(err); err == nil {
			runScope(gpu, d.UUID.String(), func() error { return gpu.Tick(gpu.Stream, 1) })
		}
	}
	rec, err := r.finish()
	if err != nil {
		return err
	}
	described := rec.records.ofKind("DEVICE")
	for _, d := range described {
		observe("%s: DEVICE record %d is %s, %x, visible %t", setting, d.Device, d.Name, d.UUID, d.Visible)
	}
	for _, d := range list {
		var ids []uint32
		for _, kernel := range rec.scope(d.UUID.String()).operations() {
			ids = append(ids, kernel.Device)
		}
		assume(setting+": a kernel's deviceId is the CUDA ordinal", slices.Equal(ids, []uint32{uint32(d.Ordinal)}), "ordinal %d gave %v", d.Ordinal, ids)
		matching := described.where(func(r rawRecord) bool {
			return r.Visible && r.Device == uint32(d.Ordinal) && (isUUIDOf(d, r.UUID) || isUUIDOf(d, r.MIGUUID))
		})
		assume(setting+": a visible DEVICE record has that id and the GPU's UUID", len(matching) == 1, "%d for %v", len(matching), d.UUID)
	}
	return nil
}

func isUUIDOf(d cuda.Device, uuid [16]byte) bool {
	return strings.HasSuffix(strings.ReplaceAll(d.UUID.String(), "-", ""), hex.EncodeToString(uuid[:]))
}

// lateAttach starts tracing once the context, the kernels and a graph exist.
func lateAttach() error {
	const kernels = 3
	gpu, err := workload.Open(0)
	if err != nil {
		return err
	}
	var graph cuda.Graph
	err = gpu.Run(func() (err error) {
		if graph, err = mixedGraph(gpu, kernels); err != nil {
			return err
		}
		return gpu.Stream.LaunchGraph(graph)
	})
	began := time.Now()
	r, openErr := newRecorder("late-attach")
	if err := errors.Join(err, openErr); err != nil {
		return err
	}
	observe("attaching after CUDA had started took %v", time.Since(began).Round(time.Microsecond))
	runScope(gpu, "kernel", func() error { return gpu.Tick(gpu.Stream, 1) })
	runScope(gpu, "graph", func() error { return gpu.Stream.LaunchGraph(graph) })

	rec, err := r.finish()
	if err != nil {
		return err
	}
	assume("a context from before the attach is traced", len(rec.scope("kernel").operations()) == 1, "%v", rec.scope("kernel"))
	assume("a graph from before the attach is traced by node", len(rec.scope("graph").operations()) == kernels+mixedNodes, "%v", rec.scope("graph"))
	assume("devices are described after a late attach", len(rec.Devices) > 0, "%v", rec.Devices)
	return nil
}
