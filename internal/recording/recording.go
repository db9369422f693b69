// Package recording reads what profilers have saved, from plain files, compressed ones
// and archives. It goes by content, never by name.
//
// To add a format, write a reader that fills an eventstore.Builder, and give it an entry
// in the table in formats.go.
package recording

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"iter"
	"os"
	"path"
	"slices"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// Progress is told the part of a file that has been read, from 0 to 1.
type Progress func(done float64)

// A File is the result of reading one file: either a recording or an error.
type File struct {
	// Member is the file's path within an archive, and empty for the source itself.
	Member string

	Recording *eventstore.Recording
	Err       error
}

// Files reads a source, which gives one File, or one for each file in an archive. Damage
// to an archive as a whole is one more. Progress may be nil.
func Files(ctx context.Context, source io.Reader, progress Progress) iter.Seq[File] {
	return func(yield func(File) bool) {
		in, err := newInput(ctx, source, progress)
		if err != nil {
			yield(File{Err: err})
			return
		}
		w := &walker{in: in, yield: yield}
		if w.walk("", in, 0); w.files == 0 {
			w.emit(File{Err: eventstore.ForeignError("the archive has no files, or only hidden ones (with a name or in a folder that begins with a dot)")})
		}
	}
}

// FilesAt is Files for the file at a path.
func FilesAt(ctx context.Context, path string, progress Progress) iter.Seq[File] {
	return func(yield func(File) bool) {
		file, err := os.Open(path)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
			yield(File{Err: pathErr.Err}) // callers name the file
			return
		}
		defer file.Close()
		Files(ctx, file, progress)(yield)
	}
}

// Read reads a source that holds one recording. Progress may be nil.
func Read(ctx context.Context, source io.Reader, progress Progress) (*eventstore.Recording, error) {
	return only(Files(ctx, source, progress))
}

// ReadFile is Read for the file at a path.
func ReadFile(ctx context.Context, path string, progress Progress) (*eventstore.Recording, error) {
	return only(FilesAt(ctx, path, progress))
}

func only(files iter.Seq[File]) (*eventstore.Recording, error) {
	all := slices.Collect(files)
	if len(all) > 1 {
		return nil, errors.New("this is an archive of several files")
	}
	return all[0].Recording, all[0].Err
}

// A walker goes through the layers of packing in an input, and reads what it finds.
type walker struct {
	in      *input
	yield   func(File) bool
	files   int
	stopped bool // by the caller, or by a failure of the whole input
}

func (w *walker) emit(f File) {
	if w.stopped {
		return
	}
	if err := w.in.failure(); err != nil {
		f, w.stopped = File{Err: err}, true
	}
	w.files++
	w.stopped = !w.yield(f) || w.stopped
}

func (w *walker) walk(member string, data io.Reader, layers int) {
	c, err := newContent(data, w.in, layers)
	if err != nil {
		w.emit(File{Member: member, Err: err})
		return
	}
	switch i := slices.IndexFunc(packings, func(p packing) bool { return p.matches(c.head) }); {
	case i < 0:
		rec, err := readRecording(w.in.ctx, c)
		w.emit(File{member, rec, err})
	case layers == maxLayers:
		w.emit(File{Member: member, Err: errLayers})
	default:
		w.unpack(member, c, &packings[i])
	}
}

func (w *walker) unpack(member string, c *content, p *packing) {
	err := p.unpack(c, func(name string, data io.Reader, err error) bool {
		if name = path.Join(member, name); err != nil {
			w.emit(File{Member: name, Err: err})
		} else {
			w.walk(name, &unpacked{data: data, packing: p, from: c}, c.layers+1)
		}
		return !w.stopped
	})
	if err != nil {
		w.emit(File{Member: member, Err: p.explain(err, w.in)})
	}
}
