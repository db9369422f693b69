package xplane

import (
	"bytes"
	"cmp"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// readDevice reads the streams of a GPU. Its other lines are derived from those: they
// repeat the same time under the names of operators, scopes or steps.
func (p *plane) readDevice(id uint32) {
	if model := p.stats()[deviceName]; model.present {
		p.process.Devices = append(p.process.Devices, activity.Device{ID: id, Model: label(model.text)})
	}
	for l := range p.lines() {
		if stream, ok := strings.CutPrefix(l.name, "Stream #"); ok {
			for e := range p.events(l) {
				p.addOp(e, eventstore.OpInfo{Device: id, Stream: uint32(leadingNumber(stream))})
			}
		} else if l.name == "Steps" {
			for e := range p.events(l) {
				if group := e.stats[groupID]; group.present {
					p.stepNames[group.number] = label(e.name.raw)
				}
			}
		}
	}
}

func (p *plane) addOp(e *event, info eventstore.OpInfo) {
	op := eventstore.Op{Start: e.start, End: e.end, Correlation: uint64(e.stats[correlationID].number)}
	info.GraphID = uint32(cmp.Or(e.stats[graphExecID].number, e.stats[graphID].number))
	named := func(prefix string) bool { return bytes.HasPrefix(e.name.raw, []byte(prefix)) }
	var details []byte
	switch {
	case e.stats[kernelDetails].present:
		info.Kind, op.Name, details = activity.Kernel, p.text(e.name), e.stats[kernelDetails].text
	case e.stats[memcpyDetails].present, named("Memcpy"):
		info.Kind, details = activity.Memcpy, e.stats[memcpyDetails].text
		info.Direction = directions[label(e.name.raw)]
	case e.stats[memsetDetails].present, named("Memset"):
		info.Kind, details = activity.Memset, e.stats[memsetDetails].text
	case e.stats[graphExecID].present:
		info.Kind = activity.Graph
	case named("Memory"): // an allocation or the like, which takes no device time
		return
	case op.Correlation != 0:
		info.Kind, op.Name = activity.Kernel, p.text(e.name)
	default:
		p.addUnsupported(label(e.name.raw), 1)
		return
	}
	readDetails(string(details), &info)
	op.Info = p.out.OpInfo(info)
	p.process.Ops = eventstore.Append(p.process.Ops, op)
}

var directions = map[string]activity.Direction{
	"MemcpyH2D": activity.HostToDevice, "MemcpyD2H": activity.DeviceToHost,
	"MemcpyD2D": activity.DeviceToDevice, "MemcpyP2P": activity.PeerToPeer,
}

// readDetails reads words such as "regs:38 grid:160,1,1" or "kind_src:pageable size:112".
func readDetails(details string, info *eventstore.OpInfo) {
	for word := range strings.FieldsSeq(details) {
		switch key, value, _ := strings.Cut(word, ":"); key {
		case "regs":
			info.Registers = uint16(leadingNumber(value))
		case "shm", "static_shared", "dynamic_shared", "group_mem":
			info.SharedMemory += uint32(leadingNumber(value))
		case "grid":
			info.Grid = dimensions(value)
		case "block":
			info.Block = dimensions(value)
		case "size", "num_bytes":
			info.Bytes = leadingNumber(value)
		case "kind_src", "kind_dst":
			info.Pageable = info.Pageable || value == "pageable"
		}
	}
}

func dimensions(text string) (dims [3]uint32) {
	for i := range dims {
		dims[i] = uint32(leadingNumber(text))
		_, text, _ = strings.Cut(text, ",")
	}
	return dims
}
