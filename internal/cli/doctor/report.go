package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// A Status is the outcome of a check.
type Status string

// The outcomes.
const (
	OK      Status = "ok"
	Warning Status = "warning" // tracing works, with a catch
	Failed  Status = "failed"
	Skipped Status = "skipped"
)

// A Finding is the outcome of one check. Its JSON form is a contract with users.
type Finding struct {
	Check    string           `json:"check"`
	Status   Status           `json:"status"`
	Cause    string           `json:"cause,omitempty"`  // unless it is OK
	Remedy   string           `json:"remedy,omitempty"` // of a warning or a failure
	Expected string           `json:"expected,omitempty"`
	Observed string           `json:"observed,omitempty"`
	Details  []string         `json:"details,omitempty"`
	Figures  map[string]int64 `json:"figures,omitempty"`
}

func passed(check, observed string, details ...string) Finding {
	return Finding{Check: check, Status: OK, Observed: observed, Details: details}
}

func warned(check, cause, remedy string, details ...string) Finding {
	return Finding{Check: check, Status: Warning, Cause: cause, Remedy: remedy, Details: details}
}

func failed(check, cause, remedy string, details ...string) Finding {
	cause = strings.ReplaceAll(cause, "\n", "; ") // from errors.Join
	return Finding{Check: check, Status: Failed, Cause: cause, Remedy: remedy, Details: details}
}

func skipped(check, cause string) Finding {
	return Finding{Check: check, Status: Skipped, Cause: cause}
}

// A Report is all that was found.
type Report struct {
	OK        bool      `json:"ok"`        // nothing failed
	Simulated bool      `json:"simulated"` // the driver is the simulator
	Findings  []Finding `json:"findings"`
}

func find(findings []Finding, check string) Finding {
	if i := slices.IndexFunc(findings, func(f Finding) bool { return f.Check == check }); i >= 0 {
		return findings[i]
	}
	return Finding{}
}

func withStatus(findings []Finding, status Status) (checks []string) {
	for _, f := range findings {
		if f.Status == status {
			checks = append(checks, f.Check)
		}
	}
	return checks
}

// WriteJSON writes the report as one object.
func (r *Report) WriteJSON(w io.Writer) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(r)
}

// Text returns the finding as lines for a terminal.
func (f Finding) Text() string {
	var lines []string
	add := func(label, text string) {
		if text != "" {
			lines = append(lines, label+safetext.Clean(text))
		}
	}
	if f.Status == OK {
		add("", f.Observed)
	} else {
		add("", f.Cause)
		add("expected: ", f.Expected)
		add("observed: ", f.Observed)
	}
	for _, detail := range f.Details {
		add("  ", detail)
	}
	add("remedy: ", f.Remedy)

	status := string(f.Status)
	if f.Status == Failed {
		status = "FAILED"
	}
	head := fmt.Sprintf("%-8s %-10s ", status, f.Check)
	return head + strings.Join(lines, "\n"+strings.Repeat(" ", len(head))) + "\n"
}

// Verdict sums the report up for a terminal.
func (r *Report) Verdict() string {
	verdict := "Live capture should work here. To prove it, run otelgpu doctor --self-test."
	switch {
	case !r.OK:
		verdict = "Failed: " + strings.Join(withStatus(r.Findings, Failed), ", ") + "."
	case find(r.Findings, checkAccounts).Status != "":
		verdict = "The self-test passed."
	}
	if r.Simulated {
		verdict += "\nThis was the CUDA simulator, not a GPU: it shows nothing about real hardware."
	}
	return verdict + "\n"
}
