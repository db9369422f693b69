package cli

import (
	"context"
	"io"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/live/recent"
	"github.com/otelgpu/go-otelgpu/internal/pipeline"
	"github.com/otelgpu/go-otelgpu/internal/pipeline/envconfig"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// outputFlags are the flags of every command that makes spans.
type outputFlags struct {
	pipeline.Outputs
	detail      detailFlag
	traceLimit  int
	snapshotMiB uint16
	rateLimit   int
	foldCounts  bool

	warnings []error // of the variables that give the defaults
}

type detailFlag struct{ spanmap.Detail }

func (d *detailFlag) Set(text string) error { return d.UnmarshalText([]byte(text)) }
func (*detailFlag) Type() string            { return "LEVEL" }

func (f *outputFlags) register(cmd *cobra.Command) {
	defaults, warnings := envconfig.Read()
	f.detail.Detail, f.rateLimit, f.warnings = defaults.Detail, defaults.RateLimit, warnings

	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.Endpoint, "endpoint", "", "send OTLP to this `URL` or host:port")
	flags.StringVar(&f.Spans, "output", "", "write OTLP/JSON lines to `FILE` (- is standard output)")
	flags.StringVar(&f.HTML, "html", "", "write a timeline to `FILE`, as one self-contained page")
	flags.StringVar(&f.Chrome, "chrome", "", "write a Chrome trace to `FILE`, for Perfetto")
	flags.StringVar(&f.JSON, "json", "", "write the report to `FILE` as JSON, for programs and for otelgpu diff")
	flags.StringVar(&f.Pprof, "pprof", "", "write GPU time by range and kernel to `FILE`, for go tool pprof")
	flags.Var(&f.detail, "detail", "auto folds spans to fit --trace-limit, all keeps every one, summary keeps totals")
	flags.IntVar(&f.traceLimit, "trace-limit", defaults.TraceLimit, "at most `N` spans in a trace, with --detail=auto")
	flags.BoolVar(&f.foldCounts, "fold-counts", defaults.FoldCounts, "add its count and total time to the name of each folded span")
	completeWith(cmd, "detail", "auto", "all", "summary")
	completeWith(cmd, "trace-limit")
	completeWith(cmd, "endpoint")
}

// registerLive is register for the commands that trace running processes.
func (f *outputFlags) registerLive(cmd *cobra.Command) {
	f.register(cmd)
	cmd.Flags().IntVar(&f.rateLimit, "rate-limit", f.rateLimit, "at most `N` spans a second from each process, with --detail=auto; 0 is no limit")
	cmd.Flags().Uint16Var(&f.snapshotMiB, "snapshot-memory", recent.DefaultCapacity>>20, "keep this many `MiB` of recent activity for otelgpu ctl snapshot; 0 keeps none")
	completeWith(cmd, "rate-limit")
	completeWith(cmd, "snapshot-memory")
}

// completeWith makes the shell offer these values for a flag, in place of file names.
func completeWith(cmd *cobra.Command, flag string, values ...string) {
	if err := cmd.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp)); err != nil {
		panic(err) // there is no such flag
	}
}

// writes reports whether path is one of the files to be written.
func (f *outputFlags) writes(path string) bool {
	return slices.ContainsFunc(f.Files(), func(name string) bool { return name != "-" && sameFile(name, path) })
}

// writesOver reports whether source is a regular file that is to be written.
func (f *outputFlags) writesOver(source io.Reader) bool {
	file, ok := source.(*os.File)
	if !ok {
		return false
	}
	read, err := file.Stat()
	return err == nil && read.Mode().IsRegular() && slices.ContainsFunc(f.Files(), func(name string) bool {
		written, err := os.Stat(name)
		return name != "-" && err == nil && os.SameFile(read, written)
	})
}

// config checks the flags, and returns the configuration of a pipeline whose report has
// the given title. With no other destination, that report goes to text.
func (f *outputFlags) config(title string, messages *console.Console, text io.Writer) (pipeline.Config, error) {
	return pipeline.Config{
		Outputs: f.Outputs, Title: title, Console: messages, Text: text, Warnings: f.warnings,
		Limits: envconfig.Limits{Detail: f.detail.Detail, TraceLimit: f.traceLimit, RateLimit: f.rateLimit, FoldCounts: f.foldCounts},
	}, f.validate()
}

// liveGCPercent keeps the heap near what is in use, since a live command shares its memory
// limit with the server that it traces. Go's default would let it double.
const liveGCPercent = 50

// openLive opens the session of a command that traces running processes.
func (f *outputFlags) openLive(ctx context.Context, title string, messages *console.Console, text io.Writer) (*pipeline.Session, error) {
	config, err := f.config(title, messages, text)
	if err != nil {
		return nil, err
	}
	config.SnapshotMemory = int(f.snapshotMiB) << 20
	if os.Getenv("GOGC") == "" {
		debug.SetGCPercent(liveGCPercent)
	}
	return pipeline.OpenSession(ctx, config)
}

func (f *outputFlags) validate() error {
	if f.rateLimit < 0 {
		return usagef("--rate-limit must be at least 0")
	}
	if f.traceLimit < spanmap.MinTraceLimit {
		return usagef("--trace-limit must be at least %d", spanmap.MinTraceLimit)
	}
	files := f.Files()
	for i, name := range files {
		if name != os.DevNull && slices.ContainsFunc(files[:i], func(other string) bool { return sameFile(name, other) }) {
			return usagef("--output, --html, --chrome, --json and --pprof each need a file of their own, but two name %s", name)
		}
	}
	return nil
}

func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	if errA == nil && errB == nil {
		return os.SameFile(infoA, infoB)
	}
	return filepath.Clean(a) == filepath.Clean(b)
}
