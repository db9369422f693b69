package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/pipeline"
	"github.com/otelgpu/go-otelgpu/internal/report"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

// statusSlower is the exit status of a diff whose step time grew by more than --fail-over.
const statusSlower = 3

// percentFlag holds a percentage. It insists on the sign, since 0.05 could mean either of two things.
type percentFlag struct {
	percent float64
	isSet   bool
}

func (p *percentFlag) Set(text string) error {
	number, hasSign := strings.CutSuffix(text, "%")
	percent, err := strconv.ParseFloat(number, 64)
	if err != nil || !hasSign && percent != 0 || percent < 0 || math.IsNaN(percent) {
		return errors.New("want a percentage such as 5%")
	}
	p.percent, p.isSet = percent, true
	return nil
}

func (p *percentFlag) String() string {
	if !p.isSet {
		return ""
	}
	return strconv.FormatFloat(p.percent, 'f', -1, 64) + "%"
}

func (*percentFlag) Type() string { return "PERCENT" }

type diffFlags struct {
	failOver percentFlag
	step     string
}

func newDiffCommand() *cobra.Command {
	var flags diffFlags
	cmd := &cobra.Command{
		Use:   "diff BEFORE AFTER",
		Short: "Show what changed in a step between two runs",
		Long: `Diff compares the average step of two runs: its time, and what goes to each kernel,
operator and cause of idle time. It lists the largest changes first, and adds up
those that are within the noise.

BEFORE and AFTER may each be a recording, a folder or an archive of recordings, or a
report that --json saved. One of them may be - for standard input.

Exit status: 0 done, 1 failed, 2 wrong usage, 3 slower than --fail-over allows.`,
		Example: `  # See what a change did
  otelgpu diff before.json after.json

  # Keep a baseline, and fail a build whose steps are over 5% slower
  otelgpu import --json baseline.json traces/
  otelgpu diff --fail-over 5% baseline.json new-traces/`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 2 {
				return errors.New("diff needs two runs, BEFORE and AFTER; put the files of several ranks in a folder")
			}
			if args[0] == "-" && args[1] == "-" {
				return errors.New("only one of BEFORE and AFTER can be standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runDiff(cmd, &flags, args) },
	}
	cmd.Flags().Var(&flags.failOver, "fail-over", "exit with status 3 if the step time grew by more than this, such as 5%")
	cmd.Flags().StringVar(&flags.step, "step", "", "take the ranges with this `NAME` as the steps of a recording; * stands for any text")
	completeWith(cmd, "fail-over")
	completeWith(cmd, "step")
	return cmd
}

func runDiff(cmd *cobra.Command, flags *diffFlags, args []string) error {
	ctx, release := untilStopped(cmd.Context())
	defer release()
	messages := console.New(cmd.ErrOrStderr())
	defer messages.EndProgress()

	var runs [2][]analysis.Profile
	for i, path := range args {
		im := &importer{stdin: cmd.InOrStdin(), console: messages, stepName: flags.step, seen: map[uint64][]seenProcess{}}
		var err error
		if runs[i], err = im.profiles(ctx, path); err != nil {
			return err
		}
		if len(runs[i]) == 0 {
			return fmt.Errorf("%v has no GPU work to compare", input{path: path})
		}
	}
	d, err := analysis.Compare(runs[0], runs[1])
	if err != nil {
		return fmt.Errorf("%w: one has %q and the other %q; --step names the range that is a step", err, runs[0][0].Name, runs[1][0].Name)
	}
	out := cmd.OutOrStdout()
	if err := report.WriteDiff(out, input{path: args[0]}.String(), input{path: args[1]}.String(), d, pipeline.TextOptionsFor(out)); err != nil {
		return err
	}
	if !flags.failOver.isSet || 100*d.Growth <= flags.failOver.percent {
		return nil
	}
	messages.Printf("the step time grew by %.1f%%, which is over %s", 100*d.Growth, &flags.failOver)
	if !slices.ContainsFunc(d.Steps, func(s analysis.StepDiff) bool { return s.KnowsNoise() && s.Time.IsReal() }) {
		messages.Printf("that may be noise; record more steps to be sure")
	}
	return exitStatus(statusSlower)
}

// profiles reads one side of a diff.
func (im *importer) profiles(ctx context.Context, path string) ([]analysis.Profile, error) {
	source, isStream := im.stdin, true
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		info, err := file.Stat()
		if err != nil {
			return nil, err
		}
		source, isStream = file, !info.IsDir() && !info.Mode().IsRegular()
	}

	var read bytes.Buffer
	saved, err := report.ReadSaved(io.TeeReader(source, &read))
	switch {
	case err == nil:
		for _, warning := range saved.Warnings {
			im.console.Warnf("%v: %s", input{path: path}, warning)
		}
		return saved.Profiles, nil
	case !errors.Is(err, report.ErrNotSaved):
		return nil, fmt.Errorf("%v: %w", input{path: path}, err)
	case isStream: // It cannot be opened again.
		im.stdin, path = io.MultiReader(&read, source), "-"
	}
	return im.importProfiles(ctx, path)
}

func (im *importer) importProfiles(ctx context.Context, path string) ([]analysis.Profile, error) {
	inputs, err := findInputs([]string{path}, im.stdin, new(outputFlags))
	if err != nil {
		return nil, err
	}
	im.pipeline, im.stages = pipeline.ForReport(im.console), 2*len(inputs)
	im.importEach(ctx, inputs)
	im.console.EndProgress()
	switch {
	case ctx.Err() != nil:
		return nil, errors.New("interrupted")
	case im.failed > 0 || im.imported == 0:
		// To compare part of a run would show changes that are not there.
		return nil, fmt.Errorf("%v could not be read whole, so nothing was compared", input{path: path})
	}
	r := im.pipeline.Report()
	for _, reason := range slices.Sorted(maps.Keys(r.Anomalies)) {
		if anomaly.Reason(reason).IsDrop() {
			im.console.Warnf("%v: %s", input{path: path}, anomaly.Reason(reason).Describe(r.Anomalies[reason]))
		}
	}
	return r.Profiles, nil
}
