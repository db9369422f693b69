package analysis

import (
	"cmp"
	"strings"

	"go.opentelemetry.io/otel/sdk/resource"

	"github.com/otelgpu/go-otelgpu/internal/schema/attr"
)

// A Process is what a resource says about one traced process.
type Process struct {
	Resource *resource.Resource // tells it from all others
	Name     string             // of its executable or service; empty if unknown

	PID, Rank       int64
	HasPID, HasRank bool
	WorldSize       int64 // how many ranks its job has; zero if unknown

	// Qualifier tells it from other processes of the same rank, or of the same name and
	// pid. It is a part of the path of its recording, and empty if there are none such.
	Qualifier string
}

func processOf(res *resource.Resource) Process {
	set := res.Set()
	executable, _ := set.Value(attr.ExecutableName)
	service, _ := set.Value("service.name")
	pid, hasPID := set.Value(attr.ProcessID)
	rank, hasRank := set.Value(attr.Rank)
	worldSize, _ := set.Value(attr.WorldSize)
	p := Process{res, cmp.Or(executable.AsString(), service.AsString()), pid.AsInt64(), rank.AsInt64(), hasPID, hasRank, worldSize.AsInt64(), ""}
	if strings.HasPrefix(p.Name, "unknown_service") {
		p.Name = ""
	}
	return p
}

// compareProcesses puts ranks first, in their order.
func compareProcesses(a, b Process) int {
	switch {
	case a.HasRank && b.HasRank:
		return cmp.Compare(a.Rank, b.Rank)
	case a.HasRank:
		return -1
	case b.HasRank:
		return 1
	}
	return cmp.Or(cmp.Compare(a.Name, b.Name), cmp.Compare(a.PID, b.PID))
}
