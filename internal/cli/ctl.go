package cli

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/control"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

const ctlTimeout = time.Minute

// A ctlClient talks to one running run or agent.
type ctlClient struct {
	socket string
	asJSON bool
}

func newCtlCommand() *cobra.Command {
	var c ctlClient
	cmd := &cobra.Command{
		Use:   "ctl",
		Short: "Look at a running otelgpu run or agent, and change what it does",
		Long: `Ctl talks to the otelgpu run or otelgpu agent that listens at --socket, or else at
$OTELGPU_SOCKET. With neither, it takes this user's only otelgpu run. Only that
command's own user and root may control it.`,
		Example: `  otelgpu ctl status
  otelgpu ctl detail all --for 30s
  otelgpu ctl snapshot --html now.html`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.PersistentFlags().StringVar(&c.socket, "socket", "", "the `PATH` of the socket (default $"+injection.SocketVariable+")")
	detail := c.newChangeCommand("detail LEVEL", "Change how much of the work gets spans: auto, all or summary")
	detail.Args, detail.ValidArgs = oneLevel, []string{"auto", "all", "summary"}
	cmd.AddCommand(
		c.newStatusCommand(),
		c.newChangeCommand("pause", "Turn CUPTI off in every traced process, and in those that start later"),
		c.newChangeCommand("resume", "Turn CUPTI on again"),
		detail,
		c.newSnapshotCommand(),
	)
	return cmd
}

func oneLevel(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("name one level: auto, all or summary")
	}
	return new(spanmap.Detail).UnmarshalText([]byte(args[0]))
}

func (c *ctlClient) newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "status", Short: "Show the traced processes, the settings and what was lost", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return c.showStatus(cmd, http.MethodGet, nil) },
	}
	cmd.Flags().BoolVar(&c.asJSON, "json", false, "print JSON")
	return cmd
}

func (c *ctlClient) newChangeCommand(use, short string) *cobra.Command {
	var duration time.Duration
	cmd := &cobra.Command{
		Use: use, Short: short, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, args []string) error {
			query := url.Values{"level": args}
			if cmd.Flags().Changed("for") {
				if duration <= 0 {
					return usagef("--for must be more than 0")
				}
				query.Set("for", duration.String())
			}
			return c.showStatus(cmd, http.MethodPost, query)
		},
	}
	cmd.Flags().DurationVar(&duration, "for", 0, "undo the change after this `DURATION`, such as 30s")
	return cmd
}

func (c *ctlClient) showStatus(cmd *cobra.Command, method string, query url.Values) error {
	var answer bytes.Buffer
	if err := c.ask(cmd.Context(), method, cmd.Name(), query, &answer); err != nil {
		return err
	}
	if c.asJSON {
		_, err := answer.WriteTo(cmd.OutOrStdout())
		return err
	}
	var status control.Status
	if err := json.Unmarshal(answer.Bytes(), &status); err != nil {
		return fmt.Errorf("the answer from %s is no status: %w", c.socket, err)
	}
	return status.WriteText(cmd.OutOrStdout(), time.Now())
}

func (c *ctlClient) newSnapshotCommand() *cobra.Command {
	formats := []string{"html", "json", "chrome"}
	files := make([]string, len(formats))
	var last time.Duration
	cmd := &cobra.Command{
		Use: "snapshot", Short: "Write the last seconds of all GPU work, sampled or not, to a file", Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			isNamed := func(name string) bool { return name != "" }
			i := slices.IndexFunc(files, isNamed)
			if i < 0 || slices.ContainsFunc(files[i+1:], isNamed) {
				return usagef("snapshot needs exactly one of --html, --json and --chrome")
			}
			if last <= 0 {
				return usagef("--last must be more than 0")
			}
			err := atomicfile.Write(files[i], func(w io.Writer) error {
				return c.ask(cmd.Context(), http.MethodGet, "snapshot", url.Values{"format": {formats[i]}, "last": {last.String()}}, w)
			})
			if err == nil && files[i] != "-" {
				console.New(cmd.ErrOrStderr()).Printf("the snapshot went to %s", files[i])
			}
			return err
		},
	}
	cmd.Flags().StringVar(&files[0], "html", "", "write a timeline to `FILE`, as one self-contained page")
	cmd.Flags().StringVar(&files[1], "json", "", "write the report to `FILE` as JSON (- is standard output)")
	cmd.Flags().StringVar(&files[2], "chrome", "", "write a Chrome trace to `FILE`, for Perfetto")
	cmd.Flags().DurationVar(&last, "last", control.DefaultSnapshotLength, "reach back this `DURATION` from the latest work, if that much is kept")
	return cmd
}

// ask makes one request, and copies the answer to w.
func (c *ctlClient) ask(ctx context.Context, method, verb string, query url.Values, w io.Writer) (err error) {
	if c.socket = cmp.Or(c.socket, os.Getenv(injection.SocketVariable)); c.socket == "" {
		if c.socket, err = findOnlyRun(); err != nil {
			return err
		}
	}
	client := http.Client{Timeout: ctlTimeout, Transport: &http.Transport{
		DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "unix", c.socket)
		},
	}}
	request, err := http.NewRequestWithContext(ctx, method, "http://otelgpu/"+verb+"?"+query.Encode(), nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if dial, ok := errors.AsType[*net.OpError](err); ok && dial.Op == "dial" {
		return fmt.Errorf("no otelgpu run or agent can be reached at %s: %w", c.socket, dial.Err)
	} else if err != nil {
		return fmt.Errorf("what listens at %s did not answer, and may be an older otelgpu: %w", c.socket, errors.Unwrap(err))
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		reason, _ := io.ReadAll(io.LimitReader(response.Body, 4096)) // The status is the error if this fails.
		return errors.New(cmp.Or(strings.TrimSpace(string(reason)), response.Status))
	}
	_, err = io.Copy(w, response.Body)
	return err
}
