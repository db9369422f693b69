package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/cli/doctor"
)

// doctorChild names the hidden command with which doctor starts this program again.
const doctorChild = "__doctor"

func newDoctorCommand() *cobra.Command {
	var (
		options doctor.Options
		asJSON  bool
	)
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Find out why there are no GPU spans",
		Long: `doctor checks the driver, the GPUs, CUPTI, other profilers, NVTX and the OTLP
endpoint, and gives a cause and a remedy for whatever is amiss. Run it where the
traced program runs, with the same environment.

Exit status: 0 nothing failed (warnings are allowed), 1 a check failed, 2 wrong usage.`,
		Example: `  # Check this machine and a backend
  otelgpu doctor --endpoint http://localhost:4317

  # Prove that tracing works on the second GPU, and measure its cost
  CUDA_VISIBLE_DEVICES=1 otelgpu doctor --self-test --offline`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if options.Timeout <= 0 {
				return usagef("--timeout must be more than zero")
			}
			if options.Offline && options.Endpoint != "" {
				return usagef("--offline leaves the endpoint alone, so it cannot go with --endpoint")
			}
			return runDoctor(cmd, options, asJSON)
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.BoolVar(&options.SelfTest, "self-test", false, "also trace known work on the first GPU, check the spans, and measure the cost")
	flags.StringVar(&options.Endpoint, "endpoint", "", "check this `URL` or host:port, in place of that in the OTEL_* variables")
	flags.BoolVar(&options.Offline, "offline", false, "connect to no endpoint")
	flags.DurationVar(&options.Timeout, "timeout", doctor.DefaultTimeout, "call a step hung after this long")
	flags.BoolVar(&asJSON, "json", false, "print the findings as JSON")
	completeWith(cmd, "endpoint")
	completeWith(cmd, "timeout")
	return cmd
}

func runDoctor(cmd *cobra.Command, options doctor.Options, asJSON bool) error {
	self, err := os.Executable()
	if err != nil {
		return fmt.Errorf("doctor probes in a copy of this program, and cannot find it: %w", err)
	}
	options.Child = []string{self, doctorChild}
	out := cmd.OutOrStdout()
	if !asJSON {
		options.Found = func(f doctor.Finding) { fmt.Fprint(out, f.Text()) }
	}
	report := doctor.Run(cmd.Context(), options)
	if asJSON {
		err = report.WriteJSON(out)
	} else {
		_, err = fmt.Fprint(out, "\n", report.Verdict())
	}
	if err == nil && !report.OK {
		return exitStatus(statusFailed)
	}
	return err
}

func newDoctorChildCommand() *cobra.Command {
	return &cobra.Command{
		Use:                doctorChild,
		Hidden:             true,
		DisableFlagParsing: true,
		Args:               cobra.MinimumNArgs(1),
		RunE:               func(_ *cobra.Command, args []string) error { return doctor.Child(args) },
	}
}
