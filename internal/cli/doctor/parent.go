package doctor

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
)

// exitGrace bounds the wait for a child's end: one that is stuck in the kernel's
// part of the driver survives being killed.
const exitGrace = 5 * time.Second

// A childResult is what a child found, and last, if it died, a finding about that.
type childResult struct {
	findings  []Finding
	library   string
	simulated bool
	diedIn    string // the check
}

func (e *examination) runChild(ctx context.Context, args []string) (result childResult) {
	current := step{checkDriver, "starting", "check LD_PRELOAD and LD_LIBRARY_PATH, and that this program may start itself"}
	if args[0] != jobProbe {
		current.Check = checkSelfTest
	}
	die := func(how string, output ...string) childResult {
		cause := fmt.Sprintf("the process %s while %s", how, current.Doing)
		result.findings = append(result.findings, failed(current.Check, cause, current.Remedy, output...))
		result.diedIn = current.Check
		return result
	}

	child, err := startChild(slices.Concat(e.Child, args))
	if err != nil {
		return die(fmt.Sprintf("failed (%v)", err))
	}
	defer child.stop()
	for {
		select {
		case <-ctx.Done():
			return die("was interrupted")
		case <-time.After(e.Timeout):
			current.Remedy += "; if the machine is only slow, raise --timeout"
			return die(fmt.Sprintf("hung for %v", e.Timeout))
		case m, ok := <-child.messages:
			switch {
			case !ok:
				how, output := child.lastWords()
				return die(how, output...)
			case m.Done:
				return result
			case m.Step != nil:
				current = *m.Step
			case m.Finding != nil:
				result.findings = append(result.findings, *m.Finding)
			case m.Library != "":
				result.library = m.Library
			case m.Simulated:
				result.simulated = true
			}
		}
	}
}

type childProcess struct {
	cmd      *exec.Cmd
	reports  *os.File
	messages chan message
	exited   chan struct{}
	output   head
}

func startChild(command []string) (*childProcess, error) {
	reports, theirEnd, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer theirEnd.Close()
	c := &childProcess{cmd: exec.Command(command[0], command[1:]...), reports: reports, messages: make(chan message), exited: make(chan struct{})}
	c.cmd.Env = slices.DeleteFunc(os.Environ(), withheldFromChild)
	c.cmd.Stdout, c.cmd.Stderr, c.cmd.ExtraFiles = &c.output, &c.output, []*os.File{theirEnd}
	c.cmd.WaitDelay = time.Second // for a process that a library started, and that keeps the output open
	if _, err = c.cmd.StdinPipe(); err == nil {
		err = c.cmd.Start()
	}
	if err != nil {
		return nil, errors.Join(err, reports.Close())
	}
	go func() {
		defer close(c.exited)
		_ = c.cmd.Wait() // lastWords reads the status
	}()
	go func() {
		defer close(c.messages)
		for decoder := json.NewDecoder(reports); ; {
			var m message
			if decoder.Decode(&m) != nil {
				return
			}
			c.messages <- m
		}
	}()
	return c, nil
}

// withheldFromChild picks the variables that the parent checks. In the child they
// would start another tool, or make one fault fail every check.
func withheldFromChild(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return strings.HasPrefix(name, "OTEL_") ||
		slices.Contains([]string{cudaInjection, nvtxInjection, envconfig.Detail, envconfig.TraceLimit, envconfig.RateLimit, envconfig.FoldCounts}, name)
}

func (c *childProcess) awaitExit() bool {
	select {
	case <-c.exited:
		return true
	case <-time.After(exitGrace):
		return false
	}
}

func (c *childProcess) stop() {
	_ = c.cmd.Process.Kill() // it may have ended already
	c.awaitExit()
	_ = c.reports.Close()
	for range c.messages { //nolint:revive // lets the reader end
	}
}

// crashLine is how the Go runtime begins its account of a fatal signal.
var crashLine = regexp.MustCompile(`(?m)^(SIG[A-Z]+: .*)$`)

// lastWords says how a child ended, and gives the first lines of what it printed.
func (c *childProcess) lastWords() (how string, output []string) {
	if !c.awaitExit() {
		return "stopped answering", nil
	}
	text := string(c.output)
	how = fmt.Sprintf("ended (%v)", c.cmd.ProcessState)
	if at := crashLine.FindStringIndex(text); at != nil {
		how, text = fmt.Sprintf("crashed (%s)", text[at[0]:at[1]]), text[:at[0]]
	} else if !c.cmd.ProcessState.Exited() {
		how = fmt.Sprintf("crashed (%v)", c.cmd.ProcessState)
	}
	output = strings.FieldsFunc(text, func(r rune) bool { return r == '\n' })
	return how, output[:min(len(output), 8)]
}

// A head keeps the start of what is written to it.
type head []byte

func (h *head) Write(p []byte) (int, error) {
	const limit = 16 << 10
	*h = append(*h, p[:min(len(p), limit-len(*h))]...)
	return len(p), nil
}
