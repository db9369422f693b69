package report

import (
	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// headerRows is how many rows of devices fit in the page's header.
const headerRows = 4

// A pageDevice is a row of the header, of the table of devices, or of the table of ranks.
type pageDevice struct {
	Name   string `json:"name"`
	Detail string `json:"detail"`
	Group  int    `json:"group"`
	Count  uint64 `json:"count"`

	// These three add up to the window.
	Working int64 `json:"working"`
	Waiting int64 `json:"waiting"`
	Idle    int64 `json:"idle"`
	Window  int64 `json:"window"`

	Collective int64 `json:"collective"`
	Overlapped int64 `json:"overlapped"`
	Exposed    int64 `json:"exposed"`
	HasWait    bool  `json:"hasWait"`
	Wait       int64 `json:"wait"`
	Caused     int64 `json:"caused"`
}

func newPageDevice(name string, t analysis.DeviceTotal) pageDevice {
	use := t.Use
	return pageDevice{
		Name: safetext.Clean(name), Group: analysis.None, Count: t.Operations,
		Working: use.Working(), Waiting: use.ExposedWait, Idle: use.Idle(), Window: use.Window,
		Collective: use.Collective, Overlapped: use.Overlapped(), Exposed: use.Exposed, HasWait: use.HasWait, Wait: use.Wait,
	}
}

func (r *Report) pageDevices(devices []analysis.Device, timeline *pageTimeline) (rows []pageDevice) {
	for _, d := range devices {
		row := newPageDevice(r.deviceName(d.DeviceID), d.DeviceTotal)
		row.Detail, row.Group, row.Caused = safetext.Clean(d.Model), timeline.deviceGroup(d.DeviceID), d.Caused
		rows = append(rows, row)
	}
	return rows
}

// topDevices returns at most n rows, of which the last adds up any devices that have no room.
func (r *Report) topDevices(n int, timeline *pageTimeline) []pageDevice {
	devices, rest := r.TopDevices(n)
	if rest.IsEmpty() {
		return r.pageDevices(devices, timeline)
	}
	devices, rest = r.TopDevices(n - 1)
	return append(r.pageDevices(devices, timeline), newPageDevice(restName(rest), rest.Total))
}

func (r *Report) pageRanks(timeline *pageTimeline) pageTable[pageDevice] {
	ranks, _ := r.TopRanks(len(r.Devices))
	return pageTable[pageDevice]{
		Rows: r.pageDevices(ranks, timeline),
		Note: "Exposed is the time in which a collective ran and no other kernel did. A rank waits for as long as its collective " +
			"outlasts that of the rank that came last, and the others wait most for a straggler.",
	}
}
