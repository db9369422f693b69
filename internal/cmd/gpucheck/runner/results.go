//go:build linux

package main

import (
	"archive/tar"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

const (
	maxQuotedLines = 100

	// The archive has to travel back from the GPU machine. Its files shrink at least fivefold.
	maxPackedBytes = 8 << 20
)

// results keeps the summary and the archive up to date, so that a run which is killed
// keeps its finished steps. The first error is reported by close.
type results struct {
	out     string // for the summary and the archive
	work    string // what the archive holds
	summary *os.File
	err     error
}

func openResults(out string) (*results, error) {
	out, err := filepath.Abs(out)
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(out, 0o755); err != nil {
		return nil, err
	}
	summary, err := os.Create(filepath.Join(out, "summary.txt"))
	if err != nil {
		return nil, err
	}
	work, err := os.MkdirTemp("", "otelgpu-bundle-")
	if err != nil {
		return nil, errors.Join(err, summary.Close())
	}
	return &results{out: out, work: work, summary: summary}, nil
}

func (r *results) note(err error) { r.err = cmp.Or(r.err, err) }

// say adds a line to the summary, and prints it.
func (r *results) say(format string, args ...any) {
	line := safetext.Lines(fmt.Sprintf(format, args...)) + "\n"
	_, err := r.summary.WriteString(line)
	r.note(err)
	fmt.Print(line)
}

// quote adds the start of a step's output.
func (r *results) quote(output string) {
	output, _, _ = strings.Cut(output, "SIGABRT: abort\n") // Pages of goroutines follow.
	if output == "" {
		return
	}
	lines := strings.Split(strings.TrimSuffix(output, "\n"), "\n")
	if len(lines) > maxQuotedLines {
		lines = append(lines[:maxQuotedLines], "[the rest is in the archive]")
	}
	r.say("%s", strings.ReplaceAll(strings.Join(lines, "\n"), "\t", "    "))
}

// folder makes a folder of the archive, and returns its path.
func (r *results) folder(name string) string {
	path := filepath.Join(r.work, name)
	r.note(os.MkdirAll(path, 0o755))
	return path
}

// pack replaces the archive whole, so that a kill leaves the last one.
func (r *results) pack() {
	draft := filepath.Join(r.out, "results.new")
	err := writeArchive(draft, os.DirFS(r.work))
	if err == nil {
		err = os.Rename(draft, filepath.Join(r.out, "results.tar.gz"))
	}
	r.note(err)
}

func writeArchive(path string, files fs.FS) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	compressed := gzip.NewWriter(file)
	archive := tar.NewWriter(compressed)
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() {
			return err
		}
		data, err := fs.ReadFile(files, name)
		if err != nil {
			return err
		}
		if len(data) > maxPackedBytes {
			name, data = name+".cut", data[:maxPackedBytes]
		}
		if err := archive.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644}); err != nil {
			return err
		}
		_, err = archive.Write(data)
		return err
	})
	return errors.Join(err, archive.Close(), compressed.Close(), file.Close())
}

// close keeps the steps' files where they are if they could not all be packed.
func (r *results) close() error {
	r.pack()
	r.note(r.summary.Close())
	if r.err != nil {
		return fmt.Errorf("%w; the steps' files are in %s", r.err, r.work)
	}
	return os.RemoveAll(r.work)
}
