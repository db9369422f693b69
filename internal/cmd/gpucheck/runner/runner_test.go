//go:build linux

package main

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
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

const (
	allWork   = "Every step that ran passed.\n"
	withTorch = "PYTHON=observed  PyTorch's CUPTI is /wheel/libcupti.so.13"
)

// TestMain lets the test binary stand in for the runner, and for a Go program that hangs.
func TestMain(m *testing.M) {
	switch filepath.Base(os.Args[0]) {
	case "runner":
		main()
	case "hangs":
		hangInGo()
	default:
		m.Run()
	}
}

func hangInGo() { time.Sleep(time.Hour) }

// standInBundle is run.sh and the runner, with scripts for the other programs. Its doctor prints
// the variable that is named after the folder, and its gpucheck prints $PYTHON or runs $STEP.
func standInBundle(t *testing.T) string {
	bundle := filepath.Join(t.TempDir(), "a bundle")
	script, scriptErr := os.ReadFile("../bundle/run.sh")
	self, selfErr := os.ReadFile("/proc/self/exe")
	err := errors.Join(scriptErr, selfErr, os.MkdirAll(filepath.Join(bundle, "bin"), 0o755), os.Symlink("runner", filepath.Join(bundle, "bin", "hangs")))
	for name, text := range map[string]string{
		"run.sh":     string(script),
		"bin/runner": string(self),
		"bin/otelgpu": `#!/bin/sh
[ "$1" = doctor ] || exit 0
eval "findings=\$${PWD##*/}"
printf %s "$findings"
case $findings in *FAILED*) exit 1 ;; esac`,
		"bin/gpucheck": `#!/bin/sh
[ "$1" != python ] || exec echo "${PYTHON:-}"
echo "$2 with <${OTELGPU_CUPTI_PATH##*/}>"
eval "${STEP:-}"`,
	} {
		err = errors.Join(err, os.WriteFile(filepath.Join(bundle, name), []byte(text), 0o755))
	}
	if err != nil {
		t.Fatal(err)
	}
	return bundle
}

// runBundle has every library work unless env says otherwise. It returns a function that
// reads a file of results.tar.gz.
func runBundle(t *testing.T, bundle string, env []string, args ...string) (archived func(string) string, summary string, err error) {
	out, scratch := filepath.Join(t.TempDir(), "the results"), t.TempDir()
	cmd := exec.CommandContext(t.Context(), filepath.Join(bundle, "run.sh"), args...)
	cmd.Env = []string{"OUT=" + out, "TMPDIR=" + scratch, "PATH=" + os.Getenv("PATH"), "GORACE=atexit_sleep_ms=0"}
	for _, name := range libraryNames {
		cmd.Env = append(cmd.Env, name+"="+healthy)
	}
	cmd.Env = append(cmd.Env, env...)
	printed, err := cmd.CombinedOutput()
	t.Logf("%s", printed)
	if cmd.ProcessState.ExitCode() == 2 {
		return nil, string(printed), err
	}
	if saved, _ := os.ReadFile(filepath.Join(out, "summary.txt")); string(saved) != string(printed) {
		t.Error("summary.txt is not what was printed")
	}
	if files, _ := os.ReadDir(out); len(files) != 2 {
		t.Errorf("$OUT has %v, want the summary and the archive", files)
	}
	if left, _ := os.ReadDir(scratch); len(left) > 0 && cmd.ProcessState.Exited() {
		t.Errorf("the runner left %v behind", left)
	}
	return func(name string) string {
		text, err := exec.Command("tar", "-xzOf", filepath.Join(out, "results.tar.gz"), name).Output()
		if err != nil {
			t.Errorf("the archive lacks %s: %v", name, err)
		}
		return string(text)
	}, string(printed), err
}

func wantPhrases(t *testing.T, text string, phrases ...string) {
	t.Helper()
	for _, phrase := range phrases {
		if !strings.Contains(text, phrase) {
			t.Errorf("want %q in:\n%s", phrase, text)
		}
	}
}

// jobsRun lists the jobs whose step matches a regular expression.
func jobsRun(summary, step string) string {
	var list []string
	for _, match := range regexp.MustCompile(`(?m)^== (\w+): (`+step+`)$`).FindAllStringSubmatch(summary, -1) {
		list = append(list, match[1]+"/"+match[2])
	}
	return strings.Join(list, " ")
}

func TestTheDefaultRunFitsItsDeadline(t *testing.T) {
	const leastSoak = 90 * time.Second // for 30 million nodes of 3 µs
	total := describePython.usual + time.Duration(len(libraryNames))*doctor.usual + leastSoak + windDownTime
	for _, j := range defaultPlan(libraryNames) {
		total += j.usual
	}
	if total > defaultDeadline {
		t.Errorf("the steps are expected to take %v", total)
	}
}

func TestWhichLibrariesAreChecked(t *testing.T) {
	bundle := standInBundle(t)
	for name, c := range map[string]struct {
		env             []string
		checked, ending string
	}{
		"all work":            {[]string{withTorch}, "pytorch cupti13 cupti12 machine", allWork},
		"one is named":        {[]string{withTorch, libraryVariable + "=mine.so"}, "machine", allWork},
		"none of its own":     {[]string{"machine=" + absent}, "cupti13 cupti12", allWork},
		"driver too old":      {[]string{"cupti13=" + refused132}, "cupti12 machine", allWork},
		"refused by a newer":  {[]string{"cupti12=" + refused129}, "cupti13 machine", "FAILED: cupti12/doctor\n"},
		"refused by an equal": {[]string{withTorch, "pytorch=" + refused130}, "cupti13 cupti12 machine", "FAILED: pytorch/doctor\n"},
		"crash":               {[]string{"cupti13=" + crashed132}, "cupti12 machine", "FAILED: cupti13/doctor\n"},
		"hang":                {[]string{"machine=" + absent, "cupti13=" + hung}, "cupti12", "FAILED: cupti13/doctor\n"},
	} {
		t.Run(name, func(t *testing.T) {
			_, summary, err := runBundle(t, bundle, c.env)
			if !strings.HasSuffix(summary, c.ending) || (err == nil) != (c.ending == allWork) {
				t.Errorf("got %v, want the ending %q", err, c.ending)
			}
			first := strings.Fields(c.checked)[0]
			for step, want := range map[string]string{"1-launches": c.checked, "3-flushing": first, "5-soak": first, "8-nccl": "common"} {
				if got := strings.ReplaceAll(jobsRun(summary, step), "/"+step, ""); got != want {
					t.Errorf("%s ran in %q, want %q", step, got, want)
				}
			}
			if !strings.HasSuffix(jobsRun(summary, ".*"), soakStep) {
				t.Error("another step comes after the soak")
			}
		})
	}
}

func TestChoosingSteps(t *testing.T) {
	bundle := standInBundle(t)
	_, summary, err := runBundle(t, bundle, []string{withTorch, "machine=" + absent}, "--soak", "5", "5-soak", "8-*-first", "cupti1?/6-exits", "5-soak", "machine/*")
	if got, want := jobsRun(summary, `\d.*`), "pytorch/5-soak common/8-cupy-first common/8-jax-first cupti13/6-exits cupti12/6-exits"; got != want || err != nil {
		t.Errorf("ran %q with %v, want %q", got, err, want)
	}
	wantPhrases(t, summary, "== pytorch: 5-soak\n-soak=5s with <libcupti.so.13>\n", "== common: 8-jax-first\n-soak=5s with <>\n", "  machine/*, as no such libcupti works")

	_, summary, _ = runBundle(t, bundle, []string{"PYTHON=not run   the Python steps, as there is no python3"}, "8-*", "7-nvml")
	if got := jobsRun(summary, `\d.*`); got != "common/7-nvml" {
		t.Errorf("with no Python, ran %q", got)
	}

	for args, want := range map[string]string{
		"3-flush": `no step matches "3-flush"`, "cupti11/*": "no step matches", "[": "no step matches",
		"7-nvml --short": "must come before the steps", "--deadline=0": "must be positive", "--deadline=480": "invalid value", "--soak=-1": "invalid value",
	} {
		_, summary, _ := runBundle(t, bundle, nil, strings.Fields(args)...)
		wantPhrases(t, summary, want)
	}
}

func TestTheDeadline(t *testing.T) {
	bundle := standInBundle(t)
	_, summary, err := runBundle(t, bundle, nil, "--deadline=70s", "8-decode-cost", "7-nvml", "5-soak")
	if got := jobsRun(summary, `\d.*`); got != "common/7-nvml cupti13/5-soak" || err != nil {
		t.Errorf("ran %q with %v, want the steps that fit", got, err)
	}
	wantPhrases(t, summary, "for lack of time: common/8-decode-cost\n")
	if !regexp.MustCompile(`5-soak\n-soak=\d+s `).MatchString(summary) {
		t.Error("the soak was not cut to under a minute")
	}

	_, summary, _ = runBundle(t, bundle, []string{libraryVariable + "=mine.so", "STEP=exec sleep 100"}, "--deadline=13s", "7-*")
	wantPhrases(t, summary, "it was ended as the deadline came", "for lack of time: common/7-nvml\n", "FAILED: common/7-fallback\n")
}

func TestStepsThatGoWrong(t *testing.T) {
	bundle := standInBundle(t)
	_, summary, _ := runBundle(t, bundle, []string{`STEP=case $3 in nvml) exit 7 ;; fallback) printf 'DIFFERS   a\033[2J\n'; exit 1 ;; esac`}, "7-*", "6-exits")
	wantPhrases(t, summary, "Faults:\n  common/7-fallback: DIFFERS   a\\x1b[2J\n  common/7-nvml: exit status 7\n", "== cupti13: 6-exits", "FAILED: common/7-fallback common/7-nvml\n")

	archived, _, err := runBundle(t, bundle, []string{`STEP=[ $3 != nvml ] || kill -KILL $PPID`}, "7-*")
	if wantPhrases(t, archived("common/7-fallback.txt"), "with <>"); err == nil {
		t.Error("a run that was killed passed")
	}

	archived, summary, _ = runBundle(t, bundle, []string{`STEP=echo begun; kill -TERM $PPID; exec sleep 100`}, "7-*")
	wantPhrases(t, summary+archived("common/7-fallback.txt"), "begun", "FAILED: the run was interrupted")
}

func TestAHungStepLeavesStacks(t *testing.T) {
	python := testenv.Program(t, "python3", "python3")
	// Python has a process group of its own, as a program may give its workers.
	step := `STEP=[ $3 = fallback ] || exit 0
PYTHONFAULTHANDLER=1 ` + python + ` -c 'import os, time
def hang_in_python(): time.sleep(3600)
os.setpgid(0, 0); print(os.getpid(), flush=True); hang_in_python()' >python.out 2>&1 &
"${0%/*}/hangs"`
	archived, summary, _ := runBundle(t, standInBundle(t), []string{step}, "--step-limit=3s", "7-*")
	wantPhrases(t, summary, "it was ended as it hung; stacks are in common/7-fallback.stacks", "== common: 7-nvml", "FAILED: common/7-fallback\n")
	wantPhrases(t, archived("common/7-fallback.txt"), "hangInGo")
	printed, stacks := archived("common/python.out"), archived("common/7-fallback.stacks")
	wantPhrases(t, printed, "in hang_in_python")
	pid, _ := strconv.Atoi(strings.SplitN(printed, "\n", 2)[0])
	wantPhrases(t, stacks, "thread "+strconv.Itoa(pid), "bin/hangs")
	if !regexp.MustCompile(`(?m)^    libc\S+\+0x\w+ \w*(nanosleep|select)$`).MatchString(stacks) {
		t.Errorf("no stack names the C function that sleeps:\n%s", stacks)
	}
	if readStatus(pid).running {
		t.Error("Python is still running")
	}
}
