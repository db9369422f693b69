package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/signal"
	"strconv"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/live/agent"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
)

const ownerOnly fs.FileMode = 0o600

type agentFlags struct {
	outputFlags
	socket string
	mode   modeFlag
}

type modeFlag fs.FileMode

func (m *modeFlag) String() string { return fmt.Sprintf("%04o", uint32(*m)) }
func (*modeFlag) Type() string     { return "MODE" }

func (m *modeFlag) Set(text string) error {
	bits, err := strconv.ParseUint(text, 8, 9)
	if err != nil {
		return errors.New("give permissions in octal, such as 0660")
	}
	*m = modeFlag(bits)
	return nil
}

func newAgentCommand() *cobra.Command {
	flags := agentFlags{mode: modeFlag(ownerOnly)}
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Receive from CUDA programs that are started elsewhere, as a sidecar",
		Long: `Agent is the receiving half of otelgpu run. It serves a Unix socket until it gets
SIGINT, SIGTERM or SIGHUP. To be traced, a program needs three variables:

  CUDA_INJECTION64_PATH   the library that otelgpu library names or writes
  NVTX_INJECTION64_PATH   the same
  OTELGPU_SOCKET          the agent's socket

Put the socket in a folder that other users cannot write to, and never in /tmp. A
program sends nothing to another user's socket that anybody could have put there.

Programs run on while the agent is away, and reconnect by themselves. Files, and
the report that is printed with no destination, are written when the agent stops.`,
		Example: `  export OTELGPU_SOCKET=$XDG_RUNTIME_DIR/otelgpu.sock
  otelgpu agent --endpoint http://localhost:4317 &

  export CUDA_INJECTION64_PATH=$(otelgpu library)
  export NVTX_INJECTION64_PATH=$CUDA_INJECTION64_PATH
  python server.py`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return runAgent(cmd, &flags) },
	}
	cmd.Flags().StringVar(&flags.socket, "socket", "", "listen at `PATH` (default $"+injection.SocketVariable+")")
	cmd.Flags().Var(&flags.mode, "socket-mode", "the socket's permissions; 0660 admits its group, and 0666 everyone")
	completeWith(cmd, "socket-mode", "0600", "0660", "0666")
	flags.registerLive(cmd)
	return cmd
}

func runAgent(cmd *cobra.Command, flags *agentFlags) error {
	if err := needLinux(cmd); err != nil {
		return err
	}
	socket := cmp.Or(flags.socket, os.Getenv(injection.SocketVariable))
	if socket == "" {
		return usagef("agent needs the path of its socket, in --socket or %s", injection.SocketVariable)
	}
	ctx, release := untilStopped(cmd.Context())
	defer release()
	if !takesStdout(&flags.outputFlags) {
		// Ctrl-C also ends a tee that reads our messages, and the files are still to be written.
		signal.Ignore(syscall.SIGPIPE)
	}

	messages := newConsole(cmd)
	session, err := flags.openLive(ctx, "otelgpu agent", messages, cmd.OutOrStdout())
	if err != nil {
		return err
	}
	defer session.Abort()
	listener, err := agent.Listen(socket, fs.FileMode(flags.mode))
	if err != nil {
		return err
	}
	messages.Printf("listening at %s", listener.Addr())
	if session.PrintsReport() {
		messages.Printf("there is no --endpoint, so no spans are sent; a report follows when the agent stops")
	}
	session.Verbose = true
	session.Serve(listener)

	<-ctx.Done()
	session.StopServing()
	if session.Processes() == 0 {
		session.SkipReport()
		messages.Notef("no process was traced. A program connects when it starts CUDA, if it has the variables that " +
			"otelgpu agent --help lists and may write to the socket; its standard error says if it may not")
	}
	return session.Finish(context.WithoutCancel(ctx))
}
