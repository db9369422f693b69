//go:build cgo && linux && (amd64 || arm64)

package main

import (
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// What doctor finds on a driver for CUDA 13.0.
const (
	healthy    = "ok       driver     libcuda.so.1, for CUDA up to 13.0\nok       devices    1 visible\n"
	refusal    = "FAILED   attach     CUPTI could not be attached: CUPTI_ERROR_NOT_INITIALIZED (15); the driver is probably too old\n"
	refused132 = healthy + "ok       version    CUPTI 13.2 suits the driver\n" + refusal
	refused129 = healthy + "ok       version    CUPTI 12.9 Update 1 suits the driver\n" + refusal
	refused130 = healthy + "warning  version    CUPTI 13.0 can deadlock\n" + refusal
	crashed132 = healthy + "ok       version    CUPTI 13.2 suits the driver\nFAILED   attach     the process crashed (SIGSEGV)\n"
	hung       = healthy + "FAILED   libcupti   the process hung for 30s\n"
	absent     = healthy + "FAILED   libcupti   the driver works, but no libcupti for CUDA 13 or older was found\n"
)

// standInBundle is run.sh with scripts for programs. Its doctor prints the variable that is
// named after the folder, and its gpucheck runs $STEP.
func standInBundle(t *testing.T) string {
	bundle := t.TempDir()
	script, err := os.ReadFile("bundle/run.sh")
	err = errors.Join(err, os.Mkdir(filepath.Join(bundle, "bin"), 0o755))
	for name, text := range map[string]string{
		"run.sh": string(script),
		"bin/otelgpu": `#!/bin/sh
[ "$1" = doctor ] || exit 0
eval "findings=\$${PWD##*/}"
printf %s "$findings"
case $findings in *FAILED*) exit 1 ;; esac`,
		"bin/gpucheck": "#!/bin/sh\necho \"$2 with <${OTELGPU_CUPTI_PATH##*/}>\"\neval \"${STEP:-}\"",
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(bundle, name), []byte(text), 0o755))
	}
	if err != nil {
		t.Fatal(err)
	}
	return bundle
}

// folders lists those in which a step ran.
func folders(summary, step string) string {
	var list []string
	for _, match := range regexp.MustCompile(`(?m)^== (\w+): `+step+`$`).FindAllStringSubmatch(summary, -1) {
		list = append(list, match[1])
	}
	return strings.Join(list, " ")
}

func TestWhichLibrariesAreChecked(t *testing.T) {
	bundle := standInBundle(t)
	for name, c := range map[string]struct{ machine, cupti13, cupti12, checked, ending string }{
		"all work":            {healthy, healthy, healthy, "cupti13 cupti12", "Every step that ran passed."},
		"none of its own":     {absent, healthy, healthy, "cupti13 cupti12", "Every step that ran passed."},
		"driver too old":      {healthy, refused132, healthy, "cupti12 machine", "Every step that ran passed."},
		"refused by a newer":  {healthy, healthy, refused129, "cupti13 machine", "FAILED: cupti12/doctor"},
		"refused by an equal": {refused130, healthy, healthy, "cupti13 cupti12", "FAILED: machine/doctor"},
		"crash":               {healthy, crashed132, healthy, "cupti12 machine", "FAILED: cupti13/doctor"},
		"hang":                {absent, hung, healthy, "cupti12", "FAILED: cupti13/doctor"},
	} {
		t.Run(name, func(t *testing.T) {
			_, summary, err := runBundle(t, bundle, []string{"machine=" + c.machine, "cupti13=" + c.cupti13, "cupti12=" + c.cupti12})
			if !strings.HasSuffix(summary, c.ending+"\n") || (err != nil) != strings.HasPrefix(c.ending, "FAILED") {
				t.Errorf("got %v, want the ending %q", err, c.ending)
			}
			for step, want := range map[string]string{"1-launches": c.checked, "5-soak": c.checked, "6-torch": "common"} {
				if got := folders(summary, step); got != want {
					t.Errorf("%s ran in %q, want %q", step, got, want)
				}
			}
			if _, rest, _ := strings.Cut(summary, ": 5-soak"); strings.Count(rest, "\n== ") != strings.Count(rest, ": 5-soak") {
				t.Error("another step comes after a soak")
			}
		})
	}
}

func TestStepsThatGoWrong(t *testing.T) {
	bundle := standInBundle(t)
	env := []string{"machine=" + healthy, "cupti13=" + refused132}

	_, summary, _ := runBundle(t, bundle, append(slices.Clone(env), `STEP=[ $3 != soak ] || exit 7`), "--soak", "5")
	wantPhrases(t, summary,
		"== cupti12: 5-soak\n-soak=5s with <libcupti.so.12>\nThis step ended with exit status 7.",
		"== machine: 5-soak\n-soak=5s with <>\n", "FAILED: cupti12/5-soak machine/5-soak\n")

	results, _, err := runBundle(t, bundle, append(slices.Clone(env), `STEP=[ $3 != soak ] || kill -KILL 0`))
	if _, missing := os.Stat(filepath.Join(results, "common", "6-torch.txt")); err == nil || missing != nil {
		t.Errorf("a run that was killed gave %v, and for its last whole step, %v", err, missing)
	}
}
