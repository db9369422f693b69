package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/pipeline"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// oldAge is how far back Jaeger's and Grafana's searches look by default.
const oldAge = time.Hour

type importFlags struct {
	outputFlags
	traceparent string
	step        string
	now         bool
}

func newImportCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn PyTorch, JAX, TensorFlow and Nsight Systems recordings into spans",
		Long: `Import reads traces of the PyTorch profiler (JSON), profiles of JAX and TensorFlow
(.xplane.pb) and SQLite exports of Nsight Systems. A FILE may be packed with gzip,
zstd or bzip2. It may also be a tar or zip archive, a folder, or - for standard input.

With no destination it prints where the GPU time went. Without a destination
flag, OTEL_EXPORTER_OTLP_ENDPOINT counts as one. The other OTEL_EXPORTER_OTLP_*
variables, OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES apply as usual.`,
		Example: `  # Print where the GPU time went
  otelgpu import trace.json.gz

  # Send all ranks of a job to Jaeger, as if it had just run
  otelgpu import --now --endpoint http://localhost:4317 traces/

  # Look at the timeline with no backend
  otelgpu import --html timeline.html report.sqlite

  # Make a trace of each range whose name begins with "iteration"
  otelgpu import --step 'iteration*' report.sqlite

  # Keep every kernel, under a span of your own
  otelgpu import --detail=all --traceparent "$TRACEPARENT" --output spans.jsonl trace.json`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("import needs a file, a folder, or - for standard input")
			}
			return nil
		},
		RunE: func(cmd *cobra.Command, args []string) error { return runImport(cmd, &flags, args) },
	}
	flags.register(cmd)
	cmd.Flags().StringVar(&flags.traceparent, "traceparent", "", "hang the result under the span with this W3C `TRACEPARENT`")
	cmd.Flags().BoolVar(&flags.now, "now", false, "move the times so that the recording ends now, since backends hide old spans")
	cmd.Flags().StringVar(&flags.step, "step", "", "take the ranges with this `NAME` as the steps; * stands for any text")
	completeWith(cmd, "traceparent")
	completeWith(cmd, "step")
	return cmd
}

func runImport(cmd *cobra.Command, flags *importFlags, args []string) error {
	im := &importer{stdin: cmd.InOrStdin(), console: newConsole(cmd), stepName: flags.step, seen: map[uint64][]seenProcess{}}
	defer im.console.EndProgress()
	if flags.traceparent != "" {
		if im.parent = rangename.ParseTraceparent(flags.traceparent); !im.parent.IsValid() {
			return usagef("--traceparent %q is not of the form 00-<32 hex digits>-<16 hex digits>-01", flags.traceparent)
		}
		// Asking for an import is the decision to sample it.
		im.parent = im.parent.WithTraceFlags(im.parent.TraceFlags().WithSampled(true))
	}
	inputs, err := findInputs(args, im.stdin, &flags.outputFlags)
	if err != nil {
		return err
	}

	ctx, release := untilStopped(cmd.Context())
	defer release()
	if slices.ContainsFunc(flags.Files(), func(name string) bool { return !atomicfile.IsStream(name) }) {
		defer outliveReaders()()
	}

	title := filepath.Base(inputs[0].String())
	if len(inputs) > 1 {
		title += " and " + console.Plural(len(inputs)-1, "more file")
	}
	config, err := flags.config(title, im.console, cmd.OutOrStdout())
	if err != nil {
		return err
	}
	if im.pipeline, err = pipeline.Open(ctx, config); err != nil {
		return err
	}
	defer im.pipeline.Abort()
	defer context.AfterFunc(ctx, im.pipeline.Abort)() // at once, in case we are stuck on a pipe
	im.stages = 2 * len(inputs)
	if flags.now {
		im.importShifted(ctx, inputs)
	} else {
		im.importEach(ctx, inputs)
	}
	return im.finish(ctx)
}

// An importer reads files and replays them into a pipeline.
type importer struct {
	stdin    io.Reader
	console  *console.Console
	pipeline *pipeline.Pipeline
	parent   trace.SpanContext
	stepName string
	shift    int64 // nanoseconds that --now adds

	seen             map[uint64][]seenProcess // by content
	imported, failed int
	oldest           time.Duration // the greatest age of a file's end

	// Each input has two stages, reading and mapping. These count the parts that are done.
	stages                   int
	stagesRead, stagesMapped float64
}

// A seenProcess is one that has been imported.
type seenProcess struct {
	from        input
	fingerprint [32]byte
	rank        int64
	hasRank     bool
}

// importEach holds one recording in memory at a time.
func (im *importer) importEach(ctx context.Context, inputs []input) {
	for _, in := range inputs {
		for found := range im.recordings(ctx, in) {
			im.replay(ctx, found)
		}
	}
}

// importShifted reads all files first: one shift keeps ranks aligned.
func (im *importer) importShifted(ctx context.Context, inputs []input) {
	var all []foundRecording
	var last int64
	for _, in := range inputs {
		for found := range im.recordings(ctx, in) {
			all, last = append(all, found), max(last, found.Last())
		}
	}
	im.shift = time.Now().UnixNano() - last
	for i := range all {
		im.replay(ctx, all[i])
		all[i] = foundRecording{}
	}
}

func (im *importer) stopped(ctx context.Context) bool {
	return ctx.Err() != nil || im.pipeline.Failed()
}

func (im *importer) showProgress(verb string, in input, stagesDone float64) {
	im.console.Progress(verb+" "+filepath.Base(in.String()), stagesDone/float64(im.stages))
}

func (im *importer) replay(ctx context.Context, found foundRecording) {
	if im.stopped(ctx) {
		return
	}
	for i, process := range found.Processes {
		if first, ok := im.duplicate(found.from, process); ok {
			im.console.Warnf("%v: skipped a process whose events were in %v already", found.from, first)
			continue
		}
		im.oldest = max(im.oldest, time.Since(time.Unix(0, process.Last+im.shift)))

		res := im.pipeline.Resource(found.Service, process.Attributes...)
		im.pipeline.SetSource(res, path.Join(found.from.path, found.from.member))
		consumer := im.pipeline.NewConsumer(res, spanmap.WithSeed(process.Fingerprint[:]), spanmap.WithParent(im.parent))
		for batch, done := range process.Batches() {
			if im.stopped(ctx) {
				return
			}
			batch.WallOffset = im.shift
			consumer.Add(batch)
			im.showProgress("mapping", found.from, im.stagesRead+im.stagesMapped+found.part*(float64(i)+done)/float64(len(found.Processes)))
		}
		consumer.Close()
	}
	im.stagesMapped += found.part
}

// duplicate reports whether a process has been imported before, and notes it if not.
//
// A file that was merged from others has their events under new ids, so events alone
// decide. Only two ranks, or two processes of one file, may have equal events.
func (im *importer) duplicate(from input, process *eventstore.Process) (first input, ok bool) {
	rank, hasRank := process.Rank()
	for _, seen := range im.seen[process.Content] {
		otherRank := hasRank && seen.hasRank && rank != seen.rank
		if seen.fingerprint == process.Fingerprint || !otherRank && seen.from != from {
			return seen.from, true
		}
	}
	im.seen[process.Content] = append(im.seen[process.Content], seenProcess{from, process.Fingerprint, rank, hasRank})
	return input{}, false
}

func (im *importer) finish(ctx context.Context) error {
	switch {
	case im.stopped(ctx):
		return im.pipeline.GiveUp(ctx)
	case im.imported == 0 && im.failed == 1: // the cause has been said
		return cmp.Or[error](im.pipeline.Untouched(), exitStatus(statusFailed))
	case im.imported == 0:
		return errors.Join(errors.New("found no recording that could be imported"), im.pipeline.Untouched())
	}
	if im.failed > 0 {
		im.pipeline.MarkIncomplete()
	}
	if im.pipeline.HasBackend() && im.oldest > oldAge {
		remedy := "import again with --now, or widen the search's time range"
		if im.shift != 0 {
			remedy = "--now keeps files as far apart as they were, so import the older ones on their own"
		}
		im.console.Warnf("some spans are %s old, and backends hide or refuse old spans; %s", age(im.oldest), remedy)
	}
	err := im.pipeline.Finish(ctx)
	if im.failed > 0 {
		err = errors.Join(fmt.Errorf("%d of %d files could not be imported", im.failed, im.failed+im.imported), err)
	}
	return err
}

func age(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day {
		return console.Plural(int(d/day), "day")
	}
	return console.Plural(int(d/time.Hour), "hour")
}
