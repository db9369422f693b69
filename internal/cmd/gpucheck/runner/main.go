//go:build linux

// Command runner is what the GPU bundle's run.sh starts. It runs the bundle's steps
// within a deadline, each in a process of its own, and keeps their results. It never
// loads CUDA, so it outlives a step that crashes or hangs.
package main

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"
)

const usage = `usage: run.sh [flags] [STEP | LIBRARY/STEP]...

With no steps it runs the default list, most valuable first. A step alone runs on the
first libcupti that works, of pytorch, cupti13, cupti12 and machine. Both names may be
patterns, as in '8-*' or '*/3-flushing'.

It writes summary.txt and results.tar.gz to $OUT, or else to a new folder here. The exit
status is 1 if a step failed or an assumption did not hold.

`

const defaultDeadline = 8 * time.Minute

type options struct {
	deadline  time.Duration
	stepLimit time.Duration // zero leaves each step its own
	soak      time.Duration
	short     bool
	list      bool
	patterns  []string
}

// parseOptions exits if the arguments are wrong, before any time on the GPU is spent.
func parseOptions(args []string) options {
	var o options
	flags := flag.NewFlagSet("run.sh", flag.ExitOnError)
	flags.Usage = func() {
		fmt.Fprint(flags.Output(), usage)
		flags.PrintDefaults()
	}
	flags.DurationVar(&o.deadline, "deadline", defaultDeadline, "end the whole run within this time")
	flags.DurationVar(&o.stepLimit, "step-limit", 0, "take a step for hung after this time (default twice its usual time, and 40s)")
	soak := flags.Uint("soak", uint(defaultSoak.Seconds()), "end the soak after this many `seconds`; 0 leaves it out")
	flags.BoolVar(&o.short, "short", false, "try every step in seconds, which settles less")
	flags.BoolVar(&o.list, "list", false, "list the steps, and run none")
	_ = flags.Parse(args) // It exits on an error.
	o.soak, o.patterns = time.Duration(*soak)*time.Second, flags.Args()

	err := checkPatterns(o.patterns)
	if o.deadline <= 0 || o.stepLimit < 0 {
		err = errors.New("--deadline and --step-limit must be positive, as in 90s or 8m")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "run.sh:", err)
		os.Exit(2)
	}
	return o
}

func main() {
	o := parseOptions(os.Args[1:])
	if o.list {
		for _, s := range steps {
			fmt.Printf("%-17s about %v\n", s.name, s.usual)
		}
		return
	}
	signals := slices.DeleteFunc([]os.Signal{syscall.SIGHUP, syscall.SIGINT}, signal.Ignored) // as under nohup
	ctx, stop := signal.NotifyContext(context.Background(), append(signals, syscall.SIGTERM)...)
	passed, err := run(ctx, o)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "run.sh:", err)
	}
	if err != nil || !passed {
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) (passed bool, err error) {
	self, err := os.Executable()
	if err != nil {
		return false, err
	}
	// A hung step is aborted, and its core file would fill the disk.
	if err := syscall.Setrlimit(syscall.RLIMIT_CORE, new(syscall.Rlimit)); err != nil {
		return false, err
	}
	results, err := openResults(cmp.Or(os.Getenv("OUT"), time.Now().Format("otelgpu-results-20060102-150405")))
	if err != nil {
		return false, err
	}
	r := &runner{options: o, results: results, bin: filepath.Dir(self), end: time.Now().Add(o.deadline)}
	passed = r.runAll(ctx)
	return passed, results.close()
}
