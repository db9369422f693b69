package doctor

import (
	"encoding/json"
	"fmt"
	"io"
	"os"
)

// A child's first argument.
const (
	jobProbe    = "probe"     // then the libcupti to load, if not the usual one
	jobSelfTest = "self-test" // then the scenarios to run
	jobCost     = "cost"
)

// reportFD carries a child's messages, since libraries print on standard output.
const reportFD = 3

// A message is one line of JSON from a child.
type message struct {
	Step      *step    `json:",omitempty"`
	Finding   *Finding `json:",omitempty"`
	Library   string   `json:",omitempty"` // the libcupti that is being tried
	Simulated bool     `json:",omitempty"`
	Done      bool     `json:",omitempty"`
}

// A step is what a child is about to do, and so what to blame if it says no more.
type step struct {
	Check  string
	Doing  string
	Remedy string
}

// A reporter is the child's end of the conversation.
type reporter struct{ encoder *json.Encoder }

func (r reporter) send(m message) {
	if r.encoder.Encode(m) != nil {
		os.Exit(1) // nobody is listening
	}
}

func (r reporter) begin(check, doing, remedy string) {
	r.send(message{Step: &step{check, doing, remedy}})
}

// report returns whether later checks can go ahead.
func (r reporter) report(f Finding) bool {
	r.send(message{Finding: &f})
	return f.Status != Failed
}

// Child does one job for [Run], in the process that Run started.
func Child(args []string) error {
	// Standard input ends when the parent does, and a hung child must not outlive it.
	go func() {
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	r := reporter{json.NewEncoder(os.NewFile(reportFD, "report"))}
	switch job, rest := args[0], args[1:]; job {
	case jobProbe:
		probe(r, append(rest, "")[0])
	case jobSelfTest:
		runScenarios(r, rest)
	case jobCost:
		r.report(measureCost(r))
	default:
		return fmt.Errorf("the doctor has no job %q", job)
	}
	r.send(message{Done: true})
	return nil
}
