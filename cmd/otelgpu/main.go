// Command otelgpu turns GPU activity into OpenTelemetry spans. Run it with --help.
package main

import (
	"context"
	"os"

	"github.com/otelgpu/go-otelgpu/internal/cli"
)

func main() {
	os.Exit(cli.Main(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
}
