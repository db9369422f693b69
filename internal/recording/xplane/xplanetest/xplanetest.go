// Package xplanetest makes up XPlane profiles for tests.
package xplanetest

import (
	"maps"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// Origin is the time at which Sample starts.
const Origin = 1_700_000_000_000_000_000

// A Plane is the host or a device.
type Plane struct {
	Name  string
	Stats Stats
	Lines []Line
}

// A Line is a thread or a stream. Its Start is added to the times of its events.
type Line struct {
	ID     int64
	Name   string
	Start  int64
	Events []Event
}

// An Event has its times in nanoseconds.
type Event struct {
	Name       string
	Start, End int64
	Stats      Stats
}

// Stats has values of type int, int64, string or Reference.
type Stats map[string]any

// A Reference is a string that is stored once, among the plane's stat names.
type Reference string

type message []byte

func (m message) number(id protowire.Number, value int64) message {
	if value == 0 {
		return m
	}
	return protowire.AppendVarint(protowire.AppendTag(m, id, protowire.VarintType), uint64(value))
}

func (m message) bytes(id protowire.Number, value []byte) message {
	return protowire.AppendBytes(protowire.AppendTag(m, id, protowire.BytesType), value)
}

// names gives out ids, from 1.
type names []string

func (n *names) id(name string) int64 {
	if !slices.Contains(*n, name) {
		*n = append(*n, name)
	}
	return int64(slices.Index(*n, name) + 1)
}

func (m message) names(id protowire.Number, all names) message {
	for i, name := range all {
		metadata := message{}.number(1, int64(i+1)).bytes(2, []byte(name))
		m = m.bytes(id, message{}.number(1, int64(i+1)).bytes(2, metadata))
	}
	return m
}

func (m message) stats(id protowire.Number, stats Stats, statNames *names) message {
	for _, name := range slices.Sorted(maps.Keys(stats)) {
		stat := message{}.number(1, statNames.id(name))
		switch value := stats[name].(type) {
		case int:
			stat = stat.number(4, int64(value))
		case int64:
			stat = stat.number(3, value)
		case string:
			stat = stat.bytes(5, []byte(value))
		case Reference:
			stat = stat.number(7, statNames.id(string(value)))
		}
		m = m.bytes(id, stat)
	}
	return m
}

// Encode returns the file for some planes. It has a host name, which must stay private.
func Encode(planes ...Plane) []byte {
	var space message
	for i, p := range planes {
		var eventNames, statNames names
		plane := message{}.number(1, int64(i)).bytes(2, []byte(p.Name))
		for _, l := range p.Lines {
			line := message{}.number(1, l.ID).bytes(2, []byte(l.Name)).number(3, l.Start)
			for _, e := range l.Events {
				event := message{}.number(1, eventNames.id(e.Name)).number(2, 1000*e.Start).number(3, 1000*(e.End-e.Start))
				line = line.bytes(4, event.stats(4, e.Stats, &statNames))
			}
			plane = plane.bytes(3, line)
		}
		stats := message{}.stats(6, p.Stats, &statNames)
		space = space.bytes(1, append(plane.names(4, eventNames).names(5, statNames), stats...))
	}
	return space.bytes(4, []byte("PRIVATE-CANARY"))
}

// Environment is the plane that dates a profile.
var Environment = Plane{Name: "Task Environment", Stats: Stats{"profile_start_time": int64(Origin), "command_line_args": "PRIVATE-CANARY"}}

// Sample returns a profile of one step, with every kind of event.
func Sample() []byte {
	return Encode(
		Plane{Name: "/host:metadata", Lines: []Line{{Events: []Event{{"/home/PRIVATE-CANARY/model.py", 1, 2, nil}}}}},
		Plane{Name: "/host:CPU", Lines: []Line{{ID: 11, Name: "python", Start: 10, Events: []Event{
			{"$PRIVATE-CANARY.py:7 main", 0, 200, nil},
			{"train", 0, 90, Stats{"step_num": 4, "_r": 1}},
			{"dense:MatMul", 10, 40, Stats{"source": "PRIVATE-CANARY"}},
			{"gemm", 20, 30, Stats{"correlation_id": 1}},
			{"MemcpyH2D", 50, 55, Stats{"correlation_id": 2}},
			{"cuMemsetD8Async_ptsz", 56, 57, Stats{"correlation_id": 3}},
			{"cuGraphLaunch (CudaGraph:9)", 60, 65, Stats{"correlation_id": 4}},
			{"MemoryAllocation", 12, 12, Stats{"allocator_name": Reference("GPU_1_bfc"), "allocation_bytes": 256}},
			{"MemoryDeallocation", 70, 70, Stats{"allocator_name": "GPU_1_bfc", "allocation_bytes": 256}},
			{"MemoryAllocation", 71, 71, Stats{"allocator_name": "gpu_host_bfc", "allocation_bytes": 64}},
			{"ThreadpoolListener::Record", 72, 72, nil},
		}}}},
		Plane{Name: "/device:GPU:1", Stats: Stats{"gpu_device_name": "Made-up GPU"}, Lines: []Line{
			{ID: 7, Name: "Stream #7(Compute,MemcpyH2D)", Start: 100, Events: []Event{
				{"gemm", 0, 10, Stats{"correlation_id": 1, "kernel_details": Reference("regs:38 static_shared:8 dynamic_shared:16 grid:160,2,1 block:64,1,1 occ_pct:50")}},
				{"MemcpyH2D", 10, 20, Stats{"correlation_id": 2, "memcpy_details": "kind_src:pageable kind_dst:device size:112 dest:1 async:0"}},
				{"Memset", 20, 25, Stats{"correlation_id": 3, "memset_details": "kind:device num_bytes:32 async:1"}},
				{"CudaGraph", 30, 50, Stats{"correlation_id": 4, "cuda_graph_exec_id": 9}},
			}},
			{ID: 8, Name: "XLA Ops", Start: 100, Events: []Event{{"dot.1", 0, 10, nil}}},
		}},
		Environment,
	)
}
