package pipeline

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

var errStalled = fmt.Errorf("its reader took nothing for %v", lastExportTime)

// GiveUp ends a run that could not finish, and says how far it got. Files that were
// there before stay as they were.
func (p *Pipeline) GiveUp(ctx context.Context) error {
	var errs []error
	if ctx.Err() != nil {
		errs = append(errs, errors.New("interrupted"))
	}
	for _, e := range p.exports {
		switch failed := e.Err() != nil && ctx.Err() == nil; {
		case failed && e.isFile():
			errs = append(errs, e.Err())
		case failed:
			errs = append(errs, e.explain(e.Shutdown(ctx)))
		case !e.isFile():
			e.Abort()
			stats := e.Stats()
			errs = append(errs, fmt.Errorf("%d of the %d spans made so far were delivered to %s", stats.Delivered, stats.Made, e.destination))
		}
	}
	p.Abort()
	return errors.Join(append(errs, p.Untouched())...)
}

// Untouched says what became of each file, in a run that wrote none.
func (p *Pipeline) Untouched() error {
	var errs []error
	for _, name := range p.config.Outputs.Files() {
		errs = append(errs, notWritten(name))
	}
	return errors.Join(errs...)
}

// explain says whose error it is, unless the error does.
func (e export) explain(err error) error {
	if err == nil || strings.Contains(err.Error(), e.destination) {
		return err
	}
	return fmt.Errorf("%s: %w", e.destination, err)
}

// notWritten says what became of a file that was discarded. Of a stream there is nothing to say.
func notWritten(name string) error {
	switch {
	case atomicfile.IsStream(name):
		return nil
	case wouldReplace(name):
		return fmt.Errorf("%s was left as it was", name)
	}
	return fmt.Errorf("%s was not written", name)
}

func wouldReplace(name string) bool {
	_, err := os.Stat(name)
	return err == nil && !atomicfile.IsStream(name)
}

// A pendingFile is a file that has been written, and has yet to take its name.
type pendingFile struct {
	name, content string
	err           error // from writing
	broken        bool  // it cannot be committed
	commit        func() error
}

// Finish delivers what is left, writes the reports, and says what went where and
// what was amiss. All consumers must be closed.
func (p *Pipeline) Finish(ctx context.Context) error { return p.finish(ctx, ctx) }

// finish is Finish for a backend that may be given up on before the files are.
func (p *Pipeline) finish(ctx, backendCtx context.Context) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.console.EndProgress()
	if p.unsampled > 0 {
		why := "launched in ranges whose traceparent is not sampled; sample those requests to see them"
		if p.sampler != nil {
			why = "whose traces their traceparent or OTEL_TRACES_SAMPLER did not sample"
		}
		p.console.Notef("left out %d of %s, %s", p.unsampled, console.Plural(p.operations, "GPU operation"), why)
	}

	// No file takes its name before all that can fail has been tried.
	var backendErr error
	var files []pendingFile
	lost := anomaly.Counts{}
	for _, e := range p.exports {
		if e.isFile() {
			files = append(files, p.writeSpans(ctx, e))
		} else {
			backendErr = p.finishBackend(backendCtx, e)
		}
		if !e.isFile() || e.Err() == nil { // The remedies are not for a file that broke.
			for reason, count := range e.Stats().Anomalies {
				lost[reason] = max(lost[reason], count) // Each was given the same spans.
			}
		}
	}
	p.anomalies.Merge(lost)
	for _, f := range p.reportFiles {
		files = append(files, p.writeReport(ctx, f))
	}
	if ctx.Err() != nil {
		return p.GiveUp(ctx)
	}
	err := errors.Join(backendErr, p.commit(files, p.incomplete || backendErr != nil))
	p.Abort()
	return errors.Join(err, p.summarize())
}

func (p *Pipeline) finishBackend(ctx context.Context, e export) error {
	if err := e.Shutdown(ctx); err != nil {
		return e.explain(err)
	}
	p.console.Printf("%s went to %s", p.delivered(e), e.destination)
	return nil
}

// commit puts files in place. An import that has failed replaces no file, as it can
// be repeated; a live run cannot.
func (p *Pipeline) commit(files []pendingFile, failed bool) error {
	failed = failed || slices.ContainsFunc(files, func(d pendingFile) bool { return d.err != nil })
	var errs []error
	for _, d := range files {
		errs = append(errs, d.err)
		if d.broken || failed && !p.live && wouldReplace(d.name) {
			errs = append(errs, notWritten(d.name))
		} else if err := d.commit(); err != nil {
			errs, failed = append(errs, err, notWritten(d.name)), true
		} else {
			p.console.Printf("%s went to %s", d.content, outputName(d.name))
		}
	}
	return errors.Join(errs...)
}

func (p *Pipeline) delivered(e export) string {
	return console.Plural(e.Stats().Delivered, "span") + " for " + console.Plural(p.operations, "GPU operation")
}

func (p *Pipeline) writeSpans(ctx context.Context, e export) pendingFile {
	d := pendingFile{name: e.file, commit: func() error {
		err := e.Shutdown(ctx)
		return cmp.Or(e.Err(), err)
	}}
	switch err := p.flush(ctx, e); {
	case errors.Is(err, errStalled):
		e.Abort()
		stats := e.Stats()
		d.err, d.broken = fmt.Errorf("gave up on %s after %d of %d spans: %w", e.destination, stats.Delivered, stats.Made, err), true
	case e.Err() != nil:
		d.err, d.broken = e.Err(), true
	default:
		d.err = e.explain(err)
	}
	d.content = p.delivered(e)
	return d
}

// flush waits for the spans of a file. A live run must end even if the reader of a pipe has stopped.
func (p *Pipeline) flush(ctx context.Context, e export) error {
	if !p.live || !atomicfile.IsStream(e.file) {
		return e.Flush(ctx)
	}
	for {
		before := e.Stats().Queued
		limited, cancel := context.WithTimeout(ctx, lastExportTime)
		err := e.Flush(limited)
		cancel()
		if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		if e.Stats().Queued == before {
			return errStalled
		}
	}
}

func (p *Pipeline) writeReport(ctx context.Context, f reportFile) pendingFile {
	file, name := f.file, f.name
	if p.live {
		file.SetPatience(lastExportTime)
	}
	buffered := bufio.NewWriterSize(file, 64<<10)
	err := ctx.Err()
	if err == nil {
		err = f.write(p.report(), buffered)
	}
	if err == nil {
		err = buffered.Flush()
	}
	if errors.Is(err, os.ErrDeadlineExceeded) {
		err = fmt.Errorf("gave up on %s: %w", outputName(name), errStalled)
	}
	return pendingFile{name: name, content: f.content + " of " + console.Plural(p.operations, "GPU operation"), err: err, broken: err != nil, commit: file.Commit}
}

// summarize prints the report, or with none, what was amiss.
func (p *Pipeline) summarize() error {
	if p.reportText {
		return p.report().WriteText(p.config.Text, TextOptionsFor(p.config.Text))
	}
	if p.hasTimeline() && p.report().Timeline.Omitted > 0 {
		timeline := p.report().Timeline
		p.console.Warnf("the timeline holds the first %d events and leaves out %d; record a shorter time", len(timeline.Events), timeline.Omitted)
	}
	for _, reason := range slices.Sorted(maps.Keys(p.anomalies)) {
		p.console.Printf("%s", anomaly.Reason(reason).Describe(p.anomalies[reason]))
	}
	return nil
}
