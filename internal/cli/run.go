package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/cli/child"
	"github.com/otelgpu/go-otelgpu/internal/live/capture"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
	"github.com/otelgpu/go-otelgpu/internal/otlp"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// echoTime is how long after the command's end a signal may still be the one that ended it.
const echoTime = 500 * time.Millisecond

const shell = "/bin/sh"

type runFlags struct {
	outputFlags
	socket string
	graphs graphsFlag // empty leaves it to the variable
	python pythonFlags
}

type graphsFlag string

func (g *graphsFlag) String() string { return string(*g) }
func (*graphsFlag) Type() string     { return "nodes|whole" }

func (g *graphsFlag) Set(text string) error {
	if text != capture.GraphsByNode && text != capture.GraphsWhole {
		return errors.New("it must be nodes or whole")
	}
	*g = graphsFlag(text)
	return nil
}

func newRunCommand() *cobra.Command {
	var flags runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- COMMAND [ARGUMENT...]",
		Short: "Trace any CUDA program, unchanged",
		Long: `Run starts a command, and traces the GPU work and NVTX ranges of every process
under it. Standard streams, signals and the exit status are the command's.

Work inside a range named "decode traceparent=00-…-01" joins that trace. Other
work goes under TRACEPARENT, if that is set, or into a trace for each second.

With no destination it prints where the GPU time went, on standard error. Without
a destination flag, OTEL_EXPORTER_OTLP_ENDPOINT counts as one. A backend also
gets metrics.`,
		Example: `  # Print where the GPU time went
  otelgpu run -- python train.py

  # Give each request of vLLM its GPU time, in Jaeger or a Collector
  OTEL_SERVICE_NAME=llm otelgpu run --endpoint http://localhost:4317 -- vllm serve MODEL

  # Put another Python server's kernels under its own spans
  otelgpu run --python-spans --endpoint http://localhost:4317 -- python server.py

  # Look at the timeline with no backend
  otelgpu run --html timeline.html -- ./benchmark`,
		DisableFlagsInUseLine: true,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("run needs a command, as in: otelgpu run -- python app.py")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			state, err := runTraced(cmd, &flags, args)
			if state == nil {
				return err
			}
			if err != nil { // Our own failure does not change the command's status.
				fmt.Fprintln(cmd.ErrOrStderr(), "otelgpu:", safetext.Lines(err.Error()))
			}
			return exitStatus(child.PassOn(state))
		},
	}
	flags.registerLive(cmd)
	flags.python.register(cmd)
	cmd.Flags().Var(&flags.graphs, "graphs", "time CUDA graphs by their nodes, or each launch whole, which costs the GPU less (default $"+
		capture.GraphsVariable+", or nodes)")
	completeWith(cmd, "graphs", capture.GraphsByNode, capture.GraphsWhole)
	cmd.Flags().StringVar(&flags.socket, "socket", "", "listen at `PATH`, where otelgpu ctl finds this run (default $"+injection.SocketVariable+", or a private path)")
	cmd.Flags().Lookup("output").Usage = "write OTLP/JSON lines to `FILE`"
	cmd.Flags().SetInterspersed(false) // Flags after the command's name are its own.
	return cmd
}

// runTraced returns no state if the command did not run.
func runTraced(cmd *cobra.Command, flags *runFlags, args []string) (*os.ProcessState, error) {
	if err := needLinux(cmd); err != nil {
		return nil, err
	}
	if takesStdout(&flags.outputFlags) {
		return nil, usagef("standard output is the command's, so name a file for ours")
	}
	// This may take seconds, and a Ctrl-C meanwhile must find no files begun.
	library, err := injection.Find(cmd.Context())
	if err != nil {
		return nil, err
	}
	messages := newConsole(cmd)
	session, err := flags.openLive(cmd.Context(), "otelgpu run "+filepath.Base(args[0]), messages, cmd.ErrOrStderr())
	if err != nil {
		return nil, err
	}
	defer session.Abort()
	private, err := makePrivateFolder()
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(private)
	listener, err := listenForRun(flags.socket, private, messages)
	if err != nil {
		return nil, err
	}
	session.Serve(listener)

	for _, name := range injection.PathVariables {
		if tool := os.Getenv(name); tool != "" && tool != library {
			messages.Warnf("%s names %s, which the command will not load, as there is room for only one tool", name, tool)
		}
	}
	env := append(os.Environ(), injection.Environment(library, listener.Addr().String())...)
	env = append(env, flags.python.environment(cmd, private, messages)...)
	if flags.graphs != "" {
		env = append(env, capture.GraphsVariable+"="+string(flags.graphs))
	}
	state, signals, err := runAsShellWould(cmd, args, env)
	ctx, cancel := untilInterrupted(cmd.Context(), signals)
	defer cancel()
	session.StopServing()
	if err != nil {
		return nil, cannotRun(args[0], err)
	}
	if session.Operations() == 0 {
		session.SkipReport()
		messages.Notef("%s", whyNoWork(session.Processes()))
	}
	if session.PrintsReport() {
		fmt.Fprintln(cmd.ErrOrStderr()) // sets it apart from the command's output, which may end in ^C
	}
	return state, session.Finish(ctx)
}

func takesStdout(flags *outputFlags) bool {
	return slices.Contains(flags.Files(), "-") || slices.Contains(flags.Files(), "/dev/stdout")
}

// runAsShellWould starts whatever the user's shell would have started without us.
func runAsShellWould(cmd *cobra.Command, args, env []string) (*os.ProcessState, <-chan os.Signal, error) {
	command := exec.Command(args[0], args[1:]...)
	if errors.Is(command.Err, exec.ErrDot) { // PATH is the user's own choice.
		command.Err = nil
	}
	command.Stdin, command.Stdout, command.Stderr, command.Env = cmd.InOrStdin(), cmd.OutOrStdout(), cmd.ErrOrStderr(), env
	state, signals, err := child.Run(command)
	switch {
	case errors.Is(err, syscall.ENOEXEC) && args[0] != shell && isText(command.Path): // a script with no #! line
		return runAsShellWould(cmd, slices.Concat([]string{shell, "--", command.Path}, args[1:]), env)
	case errors.Is(err, fs.ErrNotExist) && isText(command.Path):
		err = errors.New("the interpreter in its #! line is missing, or that line ends in CRLF")
	}
	return state, signals, err
}

func isText(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return false
	}
	defer file.Close()
	head := make([]byte, 80)
	n, _ := file.Read(head)
	return !slices.Contains(head[:n], 0)
}

// untilInterrupted lets a further Ctrl-C cut the wait for a backend short.
func untilInterrupted(ctx context.Context, signals <-chan os.Signal) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	go func() {
		for began := time.Now(); ; {
			select {
			case sig := <-signals:
				if sig == os.Interrupt && time.Since(began) > echoTime {
					cancel()
				}
			case <-ctx.Done():
				return
			}
		}
	}()
	return ctx, cancel
}

func cannotRun(name string, err error) error {
	if lookup, ok := errors.AsType[*exec.Error](err); ok {
		err = lookup.Err
	} else if start, ok := errors.AsType[*fs.PathError](err); ok {
		err = start.Err
	}
	return fmt.Errorf("cannot run %s: %w", name, err)
}

func whyNoWork(processes int) string {
	if processes == 0 && otlp.Disabled() {
		return "nothing was traced, since OTEL_SDK_DISABLED is true"
	}
	if processes > 0 {
		return "the command loaded CUDA, but no GPU work was reported. Unless a reason above says why, it found no GPU or fell back " +
			"to the CPU; see otelgpu doctor"
	}
	return "no process was traced. Unless a warning above says why, the command never started CUDA: it may use no GPU, find none " +
		"(see otelgpu doctor), or leave the work to a container or server that does not inherit its environment (see otelgpu agent --help)"
}

func needLinux(cmd *cobra.Command) error {
	if runtime.GOOS == "linux" {
		return nil
	}
	return errors.New(cmd.Name() + " needs Linux; elsewhere, record with Nsight Systems or the PyTorch profiler and use otelgpu import")
}
