// Package recording reads what profilers have saved: the PyTorch profiler's JSON
// and the SQLite export of Nsight Systems. It goes by content, never by name.
package recording

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"

	"golang.org/x/text/encoding/unicode"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto"
	"github.com/otelgpu/go-otelgpu/internal/recording/nsys"
)

// Progress is told the part of a file that has been read, from 0 to 1.
type Progress func(done float64)

// ReadFile reads the recording at path. Progress may be nil.
func ReadFile(ctx context.Context, path string, progress Progress) (*eventstore.Recording, error) {
	file, err := os.Open(path)
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, pathErr.Err // callers name the file
	}
	defer file.Close()
	return Read(ctx, file, progress)
}

// Read reads a recording from a file or a stream. Progress may be nil.
func Read(ctx context.Context, source io.Reader, progress Progress) (*eventstore.Recording, error) {
	in, err := newInput(ctx, source, progress)
	if err != nil {
		return nil, err
	}
	rec, err := decode(ctx, in)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	if err != nil {
		return nil, err
	}
	if !slices.ContainsFunc(rec.Processes, func(p *eventstore.Process) bool { return p.Operations() > 0 }) {
		warning := noGPUWork[rec.Format]
		if rec.Partial {
			warning = "no GPU work could be read; it may have been in the part of the file that is missing or damaged"
		}
		rec.Warnings = append(rec.Warnings, warning)
	}
	return rec, nil
}

var noGPUWork = map[eventstore.Format]string{
	eventstore.Kineto: "the recording has no GPU work. Either the program launched none while it was profiled, " +
		"ProfilerActivity.CUDA was not among the activities, or CUPTI failed to start (PyTorch logs that; another profiler may have held it)",
	eventstore.Nsys: "the recording has no GPU work. Either the program launched none in the capture range, " +
		"cuda was not in --trace, the work ran in a child process that was not followed, or the driver is newer than this Nsight Systems",
}

func decode(ctx context.Context, in *input) (*eventstore.Recording, error) {
	const maxLayers = 2 // a download may pack a .gz once more
	content := bufio.NewReaderSize(in, 64<<10)
	for layers := 0; ; layers++ {
		head, err := content.Peek(headSize)
		if err != nil && !errors.Is(err, io.EOF) && (len(head) == 0 || !errors.Is(err, kineto.ErrDamaged)) {
			return nil, err
		}
		switch {
		case bytes.HasPrefix(head, gzipMagic) && layers < maxLayers:
			content = bufio.NewReader(&unpacker{packed: content, in: in})
		case bytes.HasPrefix(head, sqliteMagic) && layers == 0 && in.file != nil:
			return nsys.Read(ctx, io.NewSectionReader(in, 0, in.size))
		case bytes.HasPrefix(head, sqliteMagic):
			return readSpooled(ctx, content)
		case bytes.HasPrefix(head, utf8BOM):
			_, _ = content.Discard(len(utf8BOM)) // Peek has seen these bytes
			return readText(content, head[len(utf8BOM):])
		case bytes.HasPrefix(head, utf16LittleBOM), bytes.HasPrefix(head, utf16BigBOM):
			// Windows PowerShell writes this when output is redirected.
			return kineto.Read(unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewDecoder().Reader(content))
		default:
			return readText(content, head)
		}
	}
}

func readText(content io.Reader, head []byte) (*eventstore.Recording, error) {
	if err := checkJSON(head); err != nil {
		return nil, err
	}
	return kineto.Read(content)
}

// readSpooled copies a database to a temporary file, since SQLite has to seek.
func readSpooled(ctx context.Context, content io.Reader) (*eventstore.Recording, error) {
	file, err := os.CreateTemp("", "otelgpu-*.sqlite")
	if err != nil {
		return nil, fmt.Errorf("a packed or piped database needs a temporary file: %w", err)
	}
	// The copy holds the program's environment. Where an open file can be removed,
	// not even a crash leaves it behind.
	if os.Remove(file.Name()) != nil {
		defer os.Remove(file.Name())
	}
	defer file.Close()

	size, copyErr := io.Copy(file, content)
	if copyErr != nil && !errors.Is(copyErr, kineto.ErrDamaged) {
		return nil, copyErr
	}
	rec, err := nsys.Read(ctx, io.NewSectionReader(file, 0, size))
	if err == nil && copyErr != nil {
		rec.Warnings = append(rec.Warnings, copyErr.Error())
	}
	return rec, err
}
