package docs_test

import (
	"os/exec"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// One package of the picture depends on another exactly if arrows lead from that other to it.
func TestImportsMatchThePicture(t *testing.T) {
	const module = "github.com/otelgpu/go-otelgpu/"
	usedBy, packages := map[string][]string{}, []string{}
	for _, arrow := range regexp.MustCompile(`(?m)^ +(\S+) --> (.+)$`).FindAllStringSubmatch(read(t, "architecture.md"), -1) {
		users := strings.Split(arrow[2], " & ")
		usedBy[arrow[1]] = append(usedBy[arrow[1]], users...)
		packages = append(append(packages, arrow[1]), users...)
	}
	slices.Sort(packages)
	if packages = slices.Compact(packages); len(packages) == 0 {
		t.Fatal("architecture.md has lost its picture of imports")
	}
	var leadsTo func(from, to string) bool
	leadsTo = func(from, to string) bool {
		return slices.ContainsFunc(usedBy[from], func(next string) bool { return next == to || leadsTo(next, to) })
	}

	list := exec.CommandContext(t.Context(), "go", "list", "-f", `{{.ImportPath}} {{join .Deps " "}}`)
	for _, name := range packages {
		list.Args = append(list.Args, path.Join(module, name))
	}
	list.Stderr = t.Output()
	out, err := list.Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(strings.ReplaceAll(string(out), module, "")) {
		fields := strings.Fields(line)
		user, dependencies := fields[0], fields[1:]
		for _, other := range packages {
			if actual, drawn := slices.Contains(dependencies, other), leadsTo(other, user); actual != drawn {
				t.Errorf("that %s depends on %s is %v in the code, and %v in the picture", user, other, actual, drawn)
			}
		}
	}
}
