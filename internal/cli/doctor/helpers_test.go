package doctor

import (
	"cmp"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/otlp/otlptest"
)

// TestMain lets this program play the doctor, in an environment of its own, and the doctor's child.
func TestMain(m *testing.M) {
	var err error
	switch append(os.Args, "")[1] {
	case "child":
		err = Child(os.Args[2:])
	case "doctor":
		var a arguments
		if err = json.Unmarshal([]byte(os.Args[2]), &a); err == nil {
			options := Options{Child: []string{os.Args[0], "child"}, Endpoint: a.Endpoint, SelfTest: a.SelfTest, Timeout: a.Timeout}
			err = Run(context.Background(), options).WriteJSON(os.Stdout)
		}
	default:
		m.Run()
	}
	if err != nil {
		panic(err)
	}
}

type arguments struct {
	Endpoint string // the default is a receiver of the test's own
	SelfTest bool
	Timeout  time.Duration
}

// examine runs the doctor, and checks what must be true of every report.
func examine(t *testing.T, env []string, a arguments) *Report {
	t.Helper()
	a.Timeout = cmp.Or(a.Timeout, 2*time.Minute)
	if a.Endpoint == "" {
		a.Endpoint = receiver(t).GRPCEndpoint()
	}
	encoded, _ := json.Marshal(a)
	cmd := exec.CommandContext(t.Context(), os.Args[0], "doctor", string(encoded))
	cmd.Env, cmd.Stderr = append(slices.Clone(env), "GORACE=atexit_sleep_ms=0"), t.Output()
	out, err := cmd.Output()
	report := new(Report)
	if err != nil || json.Unmarshal(out, report) != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	for _, f := range report.Findings {
		t.Log(f.Text())
		needsRemedy := f.Status == Failed || f.Status == Warning
		if (f.Status == OK) != (f.Cause == "") || needsRemedy != (f.Remedy != "") || f.Status == OK && f.Observed == "" {
			t.Errorf("the finding lacks something, or has too much: %+v", f)
		}
	}
	if report.OK != (len(withStatus(report.Findings, Failed)) == 0) {
		t.Errorf("OK is %t", report.OK)
	}
	return report
}

func receiver(t *testing.T) *otlptest.Receiver {
	r, err := otlptest.Start()
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

// want checks a finding's status, and that its text has some phrases.
func want(t *testing.T, r *Report, check string, status Status, phrases ...string) {
	t.Helper()
	f := find(r.Findings, check)
	if f.Status != status {
		t.Errorf("%s is %q, want %q", check, f.Status, status)
	}
	for _, phrase := range phrases {
		if !strings.Contains(f.Text(), phrase) {
			t.Errorf("%s does not say %q", check, phrase)
		}
	}
}

func wantFailed(t *testing.T, r *Report, checks ...string) {
	t.Helper()
	if got := withStatus(r.Findings, Failed); !slices.Equal(got, checks) {
		t.Errorf("%q failed, want %q", got, checks)
	}
}
