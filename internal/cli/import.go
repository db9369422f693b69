package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel/trace"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/schema/rangename"
	"github.com/otelgpu/go-otelgpu/spanmap"
)

// oldAge is how far back Jaeger's and Grafana's searches look by default.
const oldAge = time.Hour

var defaultService = map[eventstore.Format]string{
	eventstore.Kineto: "pytorch-profiler",
	eventstore.Nsys:   "nsight-systems",
}

type importFlags struct {
	outputFlags
	traceparent string
	now         bool
}

func newImportCommand() *cobra.Command {
	var flags importFlags
	cmd := &cobra.Command{
		Use:   "import FILE...",
		Short: "Turn PyTorch profiler and Nsight Systems recordings into spans",
		Long: `Import reads traces of the PyTorch profiler (JSON, plain or gzip) and SQLite
exports of Nsight Systems. A FILE may be a folder, or - for standard input.

With no destination it prints where the GPU time went. Without a destination
flag, OTEL_EXPORTER_OTLP_ENDPOINT counts as one. The other OTEL_EXPORTER_OTLP_*
variables, OTEL_SERVICE_NAME and OTEL_RESOURCE_ATTRIBUTES apply as usual.`,
		Example: `  # Print where the GPU time went
  otelgpu import trace.json.gz

  # Send all ranks of a job to Jaeger, as if it had just run
  otelgpu import --now --endpoint http://localhost:4317 traces/

  # Look at the timeline with no backend
  otelgpu import --html timeline.html report.sqlite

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
	completeWith(cmd, "traceparent")
	return cmd
}

func runImport(cmd *cobra.Command, flags *importFlags, args []string) error {
	im := &importer{stdin: cmd.InOrStdin(), console: newConsole(cmd.ErrOrStderr()), seen: map[[32]byte]input{}}
	defer im.console.endProgress()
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
	if slices.ContainsFunc(flags.files(), func(name string) bool { return !atomicfile.IsStream(name) }) {
		defer outliveReaders()()
	}

	title := filepath.Base(inputs[0].String())
	if len(inputs) > 1 {
		title = plural(len(inputs), "file")
	}
	im.pipeline, err = openPipeline(ctx, &flags.outputFlags, pipelineOptions{title: title, console: im.console, text: cmd.OutOrStdout()})
	if err != nil {
		return err
	}
	defer im.pipeline.abort()
	defer context.AfterFunc(ctx, im.pipeline.abort)() // at once, in case we are stuck on a pipe
	im.steps = 2 * len(inputs)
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
	console  *console
	pipeline *pipeline
	parent   trace.SpanContext
	shift    int64 // nanoseconds that --now adds

	seen             map[[32]byte]input // by fingerprint
	imported, failed int
	oldest           time.Duration // the greatest age of a file's end
	step, steps      int           // each file is read, and then replayed
}

// importEach holds one file in memory at a time.
func (im *importer) importEach(ctx context.Context, inputs []input) {
	for _, in := range inputs {
		im.replay(ctx, in, im.read(ctx, in))
	}
}

// importShifted reads all files first: one shift keeps ranks aligned.
func (im *importer) importShifted(ctx context.Context, inputs []input) {
	recordings := make([]*eventstore.Recording, len(inputs))
	var last int64
	for i, in := range inputs {
		recordings[i] = im.read(ctx, in)
		last = max(last, recordings[i].Last())
	}
	im.shift = time.Now().UnixNano() - last
	for i, in := range inputs {
		im.replay(ctx, in, recordings[i])
		recordings[i] = nil
	}
}

func (im *importer) stopped(ctx context.Context) bool {
	return ctx.Err() != nil || im.pipeline.failed()
}

// nextStep returns the function that shows the progress of the next step.
func (im *importer) nextStep(verb string, in input) recording.Progress {
	label, step := verb+" "+filepath.Base(in.String()), float64(im.step)
	im.step++
	return func(done float64) { im.console.progress(label, (step+done)/float64(im.steps)) }
}

// read says what is wrong with a file. If it cannot be read, the recording is empty.
func (im *importer) read(ctx context.Context, in input) *eventstore.Recording {
	if im.stopped(ctx) {
		return new(eventstore.Recording)
	}
	rec, err := im.open(ctx, in, im.nextStep("reading", in))
	switch {
	case err == nil:
		im.imported++
		for _, warning := range rec.Warnings {
			im.console.printf("warning: %v: %s", in, warning)
		}
		return rec
	case ctx.Err() != nil:
	case in.isBystander(err):
		im.console.printf("skipped %v: %v", in, err)
	default:
		im.failed++
		im.console.printf("%v: %v", in, in.explain(err))
	}
	return new(eventstore.Recording)
}

// open does not wait for a read that cannot be interrupted, such as that of a pipe.
func (im *importer) open(ctx context.Context, in input, progress recording.Progress) (*eventstore.Recording, error) {
	if in.err != nil {
		return nil, in.err
	}
	var rec *eventstore.Recording
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		if in.path == "-" {
			rec, err = recording.Read(ctx, im.stdin, progress)
		} else {
			rec, err = recording.ReadFile(ctx, in.path, progress)
		}
	}()
	select {
	case <-done:
		return rec, err
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (im *importer) replay(ctx context.Context, in input, rec *eventstore.Recording) {
	progress := im.nextStep("mapping", in)
	for i, process := range rec.Processes {
		if first, ok := im.seen[process.Fingerprint]; ok {
			im.console.printf("warning: %v: skipped a process whose events were in %v already", in, first)
			continue
		}
		im.seen[process.Fingerprint] = in
		im.oldest = max(im.oldest, time.Since(time.Unix(0, process.Last+im.shift)))

		consumer := im.pipeline.consumer(im.pipeline.resource(defaultService[rec.Format], process.Attributes...),
			spanmap.WithSeed(process.Fingerprint[:]), spanmap.WithParent(im.parent))
		for batch, done := range process.Batches() {
			if im.stopped(ctx) {
				return
			}
			batch.WallOffset = im.shift
			consumer.Add(batch)
			progress((float64(i) + done) / float64(len(rec.Processes)))
		}
		consumer.Close()
	}
}

func (im *importer) finish(ctx context.Context) error {
	switch {
	case im.stopped(ctx):
		return im.pipeline.giveUp(ctx)
	case im.imported == 0 && im.failed == 1: // the cause has been said
		return cmp.Or[error](im.pipeline.untouched(), exitStatus(statusFailed))
	case im.imported == 0:
		return errors.Join(errors.New("found no recording that could be imported"), im.pipeline.untouched())
	}
	im.pipeline.incomplete = im.failed > 0
	err := im.pipeline.finish(ctx)
	if err == nil && im.pipeline.toBackend && im.oldest > oldAge {
		remedy := "import again with --now, or widen the search's time range"
		if im.shift != 0 {
			remedy = "--now keeps files as far apart as they were, so import the older ones on their own"
		}
		im.console.printf("warning: some spans are %s old, and backends hide or refuse old spans; %s", age(im.oldest), remedy)
	}
	if im.failed > 0 {
		err = errors.Join(fmt.Errorf("%d of %d files could not be imported", im.failed, im.failed+im.imported), err)
	}
	return err
}

func age(d time.Duration) string {
	const day = 24 * time.Hour
	if d >= 2*day {
		return plural(int(d/day), "day")
	}
	return plural(int(d/time.Hour), "hour")
}
