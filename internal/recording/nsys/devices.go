package nsys

import (
	"regexp"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/activity"
)

// devices relates the machine's GPUs to the numbers by which a process knows them,
// which CUDA_VISIBLE_DEVICES changes.
type devices struct {
	gpus     []gpu
	ordinals []ordinal
}

type gpu struct {
	id          int64
	cuDevice    uint32
	uuid, model string
}

type ordinal struct {
	pid, gpu int64
	cudaID   uint32
}

// maxDevices bounds both tables, far above any machine.
const maxDevices = 4096

var uuidForm = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

func (d *devices) readGPU(row row) {
	const maxModel = 256
	model, uuid := row.text("name"), strings.TrimPrefix(row.text("uuid"), "GPU-")
	g := gpu{id: row.int("id"), cuDevice: row.uint32("cuDevice"), model: model[:min(len(model), maxModel)]}
	if !row.has("cuDevice") {
		g.cuDevice = uint32(g.id)
	}
	if uuidForm.MatchString(uuid) {
		if strings.Trim(uuid, "0-") == "" {
			return // a display adapter that CUDA does not know
		}
		g.uuid = "GPU-" + uuid
	}
	if len(d.gpus) < maxDevices {
		d.gpus = append(d.gpus, g)
	}
}

func (d *devices) readOrdinal(row row) {
	if len(d.ordinals) < maxDevices {
		d.ordinals = append(d.ordinals, ordinal{pid: row.int("pid"), gpu: row.int("gpuId"), cudaID: row.uint32("cudaId")})
	}
}

func (d *devices) devicesOf(pid int64) []activity.Device {
	var found []activity.Device
	for _, o := range d.ordinals {
		if o.pid != pid {
			continue
		}
		if i := slices.IndexFunc(d.gpus, func(g gpu) bool { return g.id == o.gpu }); i >= 0 {
			found = append(found, activity.Device{ID: o.cudaID, UUID: d.gpus[i].uuid, Model: d.gpus[i].model})
		}
	}
	if found != nil {
		return found
	}

	// Older exports have one numbering for all processes. A number that two GPUs
	// claim is left undescribed.
	claims := map[uint32]int{}
	for _, g := range d.gpus {
		claims[g.cuDevice]++
	}
	for _, g := range d.gpus {
		if claims[g.cuDevice] == 1 {
			found = append(found, activity.Device{ID: g.cuDevice, UUID: g.uuid, Model: g.model})
		}
	}
	return found
}
