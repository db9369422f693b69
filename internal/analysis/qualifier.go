package analysis

import (
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/otel/sdk/resource"
)

// A source is the file that a process was read from.
type source struct {
	process Process
	path    string
}

// SetSource notes the file that a process was read from. A report shows a part of the
// path only if it cannot otherwise tell the process from another.
func (c *Collector) SetSource(process *resource.Resource, path string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.sources = append(c.sources, source{processOf(process), path})
}

// qualify sets the Qualifier of every process in a result.
func (r *Result) qualify(sources []source) {
	qualifiers := qualifiersOf(sources)
	set := func(p *Process) { p.Qualifier = qualifiers[p.Resource] }
	for i := range r.Devices {
		set(&r.Devices[i].Process)
	}
	for i := range r.Ranking.Scopes {
		set(&r.Ranking.Scopes[i].Device.Process)
	}
	for i := range r.Steps {
		set(&r.Steps[i].Device.Process)
	}
	for i := range r.Findings {
		set(&r.Findings[i].Device.Process)
		set(&r.Findings[i].WorstDevice.Process)
	}
	if r.Timeline != nil {
		for _, p := range r.Timeline.Processes {
			set(&p.Process)
		}
	}
}

// qualifiersOf finds the processes that have the same rank, or with no rank the same name and pid.
func qualifiersOf(sources []source) map[*resource.Resource]string {
	alike := map[Process][]source{}
	for _, s := range sources {
		key := Process{Name: s.process.Name, PID: s.process.PID}
		if s.process.HasRank {
			key = Process{Rank: s.process.Rank, HasRank: true}
		}
		alike[key] = append(alike[key], s)
	}
	qualifiers := map[*resource.Resource]string{}
	for _, group := range alike {
		if len(group) > 1 {
			for i, part := range distinctParts(group) {
				qualifiers[group[i].process.Resource] = part
			}
		}
	}
	return qualifiers
}

// distinctParts returns for each path the first of its elements in which the paths
// differ. Where that is not enough, it adds a number.
func distinctParts(group []source) []string {
	paths := make([][]string, len(group))
	for i, s := range group {
		paths[i] = strings.Split(filepath.ToSlash(s.path), "/")
	}
	common := 0
	for !slices.ContainsFunc(paths, func(path []string) bool { return common == len(path)-1 || path[common] != paths[0][common] }) {
		common++
	}
	parts, counts := make([]string, len(group)), map[string]int{}
	for i, path := range paths {
		parts[i] = path[common]
		if counts[path[common]]++; counts[path[common]] > 1 {
			parts[i] += " #" + strconv.Itoa(counts[path[common]])
		}
	}
	return parts
}
