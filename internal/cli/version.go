package cli

import (
	"cmp"
	"fmt"
	"runtime"
	"runtime/debug"

	"github.com/spf13/cobra"
)

// version replaces the module's version in a release build:
//
//	go build -ldflags "-X github.com/otelgpu/go-otelgpu/internal/cli.version=v1.2.3"
var version string

func versionString() string {
	var module string
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		module = info.Main.Version // from a checkout, it holds the commit
	}
	return fmt.Sprintf("%s (%s, %s/%s)", cmp.Or(version, module, "devel"), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}

func newVersionCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "otelgpu", versionString())
			return err
		},
	}
}
