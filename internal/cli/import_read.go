package cli

import (
	"context"
	"fmt"
	"iter"

	"github.com/otelgpu/go-otelgpu/internal/recording"
	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// A foundRecording is a recording with the file that it came from.
type foundRecording struct {
	*eventstore.Recording
	from input
	part float64 // how much of its input it is, from 0 to 1, for showing progress
}

// recordings reads an input, which holds several if it is an archive. It prints their
// warnings, and says what is wrong with each file that cannot be read.
func (im *importer) recordings(ctx context.Context, in input) iter.Seq[foundRecording] {
	return func(yield func(foundRecording) bool) {
		if im.stopped(ctx) {
			return
		}
		var members []string
		var unread []recording.File
		var read, counted float64 // parts of the input
		readBefore := im.stagesRead
		progress := func(done float64) {
			read = done
			im.showProgress("reading", in, readBefore+im.stagesMapped+done)
		}
		for file := range interruptible(ctx, im.open(ctx, in, progress)) {
			if file.Err != nil {
				unread = append(unread, file)
				continue
			}
			found := foundRecording{file.Recording, in, read - counted}
			found.from.member, members = file.Member, append(members, file.Member)
			im.stagesRead, counted = readBefore+read, read
			im.prepare(found)
			if !yield(found) || im.stopped(ctx) {
				return
			}
		}
		if ctx.Err() == nil {
			im.stagesRead, im.stagesMapped = readBefore+1, im.stagesMapped+1-counted
			im.reportUnread(in, unread, members)
		}
	}
}

func (im *importer) open(ctx context.Context, in input, progress recording.Progress) iter.Seq[recording.File] {
	switch {
	case in.err != nil:
		return func(yield func(recording.File) bool) { yield(recording.File{Err: in.err}) }
	case in.path == "-":
		return recording.Files(ctx, im.stdin, progress)
	}
	return recording.FilesAt(ctx, in.path, progress)
}

// interruptible ends when ctx does, even during a read that cannot be interrupted, such
// as that of a pipe. It reads no further while the caller is busy with a file.
func interruptible(ctx context.Context, files iter.Seq[recording.File]) iter.Seq[recording.File] {
	return func(yield func(recording.File) bool) {
		results, proceed := make(chan recording.File, 1), make(chan struct{})
		defer close(proceed)
		go func() {
			defer close(results)
			for file := range files {
				results <- file
				if _, ok := <-proceed; !ok {
					return
				}
			}
		}()
		for {
			select {
			case file, ok := <-results:
				if !ok || !yield(file) {
					return
				}
				proceed <- struct{}{}
			case <-ctx.Done():
				return
			}
		}
	}
}

func (im *importer) prepare(found foundRecording) {
	im.imported++
	if im.stepName != "" && !found.UseSteps(im.stepName) {
		found.Warnings = append(found.Warnings, fmt.Sprintf("no range is named %q, so --step has no effect; the whole name must match, and * stands for any text", im.stepName))
	}
	for _, warning := range found.Warnings {
		im.console.Warnf("%v: %s", found.from, warning)
	}
}

// reportUnread names the files of an input that gave no recording. The members are those that did.
func (im *importer) reportUnread(in input, unread []recording.File, members []string) {
	var unrelated []string
	for _, file := range unread {
		from := in
		if from.member = file.Member; from.isUnrelated(file.Err, members) {
			unrelated = append(unrelated, fmt.Sprintf("%v: %v", from, file.Err))
		} else {
			im.failed++
			im.console.Notef("%v: %v", from, from.explain(file.Err))
		}
	}
	// A model's checkpoint is a zip archive too, and may have thousands of files.
	const maxNamed = 5
	for _, message := range unrelated[:min(len(unrelated), maxNamed)] {
		im.console.Notef("skipped %s", message)
	}
	if more := len(unrelated) - maxNamed; more > 0 {
		im.console.Notef("skipped %d more in %v", more, in)
	}
	if !in.inFolder && len(members) == 0 && len(unrelated) == len(unread) {
		im.failed++
		im.console.Notef("%v: the archive holds no recording", in)
	}
}
