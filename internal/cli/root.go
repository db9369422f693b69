// Package cli is the otelgpu command line. Each command has a file of its own, and
// those that make spans share a pipeline.
package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"go.opentelemetry.io/otel"

	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/pipeline"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

const (
	statusDone   = 0
	statusFailed = 1
	statusUsage  = 2
)

// An exitStatus ends the program with that status, and prints nothing.
type exitStatus int

func (s exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(s)) }

// A usageError says that the command line is wrong.
type usageError struct{ error }

func usagef(format string, args ...any) error { return usageError{fmt.Errorf(format, args...)} }

// Main runs a command line, and returns its exit status.
func Main(ctx context.Context, args []string, stdin io.Reader, stdout, stderr io.Writer) int {
	root := newRootCommand()
	root.SetArgs(append([]string{}, args...)) // cobra takes nil to mean os.Args
	root.SetIn(stdin)
	root.SetOut(stdout)
	root.SetErr(stderr)
	addCompletionCommand(root)
	reportSDKProblems(console.New(stderr))

	// Whatever cobra rejects before a command starts is wrong usage.
	started := false
	root.PersistentPreRunE = func(cmd *cobra.Command, _ []string) error {
		started = true
		return checkEmptyFlags(cmd)
	}

	cmd, err := root.ExecuteContextC(ctx)
	if err == nil {
		return statusDone
	}
	if status, ok := errors.AsType[exitStatus](err); ok {
		return int(status)
	}
	fmt.Fprintln(stderr, "otelgpu:", safetext.Lines(err.Error()))
	_, badFlag := errors.AsType[usageError](err)
	_, badEndpoint := errors.AsType[pipeline.EndpointError](err)
	if badFlag || badEndpoint || !started {
		fmt.Fprintf(stderr, "Run '%s --help' for usage.\n", cmd.CommandPath())
		return statusUsage
	}
	return statusFailed
}

// newConsole returns the console of a command that makes a report, which repeats the
// console's warnings. The SDK's are among them.
func newConsole(cmd *cobra.Command) *console.Console {
	messages := console.New(cmd.ErrOrStderr())
	reportSDKProblems(messages)
	return messages
}

// reportSDKProblems has the OpenTelemetry SDK's errors printed
// once each, and like our own.
func reportSDKProblems(messages *console.Console) {
	const most = 20
	var mu sync.Mutex
	told := map[string]bool{}
	tell := func(problem string) {
		mu.Lock()
		defer mu.Unlock()
		if !told[problem] && len(told) < most {
			told[problem] = true
			messages.Warnf("%s", problem)
		}
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { tell(err.Error()) }))
	// The SDK logs a bad variable with its value, which may be a secret. We give our own warnings.
	otel.SetLogger(logr.Discard())
}

// addCompletionCommand adds cobra's own, which left alone would answer an unknown
// shell with its help and exit status 0.
func addCompletionCommand(root *cobra.Command) {
	root.InitDefaultCompletionCmd()
	for _, cmd := range root.Commands() {
		if cmd.Name() == "completion" {
			cmd.RunE = func(cmd *cobra.Command, _ []string) error { return cmd.Help() }
		}
	}
}

// checkEmptyFlags catches a shell variable that was not set, as in --output "$OUT".
func checkEmptyFlags(cmd *cobra.Command) (err error) {
	cmd.Flags().Visit(func(flag *pflag.Flag) {
		if flag.Value.String() == "" {
			err = usagef("--%s needs a value", flag.Name)
		}
	})
	return err
}

func newRootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "otelgpu",
		Short: "Put GPU work into OpenTelemetry traces",
		Long: `otelgpu turns CUDA kernels, copies and NVTX ranges into OpenTelemetry spans,
under the CPU spans that launched them.

Exit status: 0 done, 1 failed, 2 wrong usage.`,
		Example: `  # See where the GPU time of a PyTorch profile went
  otelgpu import trace.json

  # Send an Nsight Systems export to Jaeger or a Collector
  otelgpu import --now --endpoint http://localhost:4317 report.sqlite

  # Trace a CUDA program as it runs
  otelgpu run -- python app.py

  # Complete commands and flags in this shell
  source <(otelgpu completion bash)`,
		Version:       versionString(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("otelgpu {{.Version}}\n")
	root.AddCommand(
		newImportCommand(),
		newRunCommand(),
		newDiffCommand(),
		newDoctorCommand(),
		newDoctorChildCommand(),
		newAgentCommand(),
		newCtlCommand(),
		newLibraryCommand(),
		newVersionCommand(),
	)
	return root
}
