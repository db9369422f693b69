package recording

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// MaxSize is the most bytes in a file, packed or not. An archive counts as one file.
const MaxSize = 64 << 30

var errSize = fmt.Errorf("%w: the recording is larger than %d GiB", eventstore.ErrLimit, MaxSize>>30)

// An input is a source that reports progress, and stops at MaxSize or on cancellation.
type input struct {
	ctx      context.Context
	source   io.Reader
	file     *os.File // if the source is a regular file, at its start
	size     int64    // of file
	progress Progress

	read     int64            // bytes of the source, but no more than a file has
	unpacked [maxLayers]int64 // bytes that have come out of each layer of packing, in all files together
	err      error            // why the input as a whole can give no more, unless it has simply ended
}

func newInput(ctx context.Context, source io.Reader, progress Progress) (*input, error) {
	in := &input{ctx: ctx, source: source, progress: progress}
	if file, ok := source.(*os.File); ok {
		info, statErr := file.Stat()
		at, seekErr := file.Seek(0, io.SeekCurrent)
		if statErr == nil && seekErr == nil && info.Mode().IsRegular() && at == 0 {
			in.file, in.size = file, info.Size()
		}
	}
	if in.size > MaxSize {
		return nil, errSize
	}
	return in, nil
}

// failure returns the error that ends all reading, if there is one.
func (in *input) failure() error {
	if in.err == nil {
		in.err = in.ctx.Err()
	}
	return in.err
}

func (in *input) Read(p []byte) (int, error) {
	if err := in.failure(); err != nil {
		return 0, err
	}
	n, err := in.source.Read(p)
	return n, in.count(n, err)
}

func (in *input) ReadAt(p []byte, offset int64) (int, error) {
	n, err := in.file.ReadAt(p, offset)
	return n, in.count(n, err)
}

func (in *input) count(n int, err error) error {
	in.read += int64(n)
	if in.size > 0 {
		// Reading the same bytes again must not raise the limit on expansion.
		if in.read = min(in.read, in.size); in.progress != nil {
			in.progress(float64(in.read) / float64(in.size))
		}
	}
	if in.read > MaxSize {
		err = errSize
	}
	if err != nil && !errors.Is(err, io.EOF) {
		in.err = err
	}
	return err
}

// A content is the input itself, or what comes out of some layers of packing around it.
type content struct {
	*bufio.Reader
	head   []byte // the first headSize bytes, which Reader has yet to give
	in     *input
	layers int
}

func newContent(source io.Reader, in *input, layers int) (*content, error) {
	c := &content{Reader: bufio.NewReaderSize(source, 64<<10), in: in, layers: layers}
	head, err := c.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) && (len(head) == 0 || !errors.Is(err, eventstore.ErrDamaged)) {
		return nil, err
	}
	c.head = bytes.Clone(head)
	return c, nil
}

// withFile gives the content to a reader that has to seek. Unless the content is a plain
// file, that takes a temporary copy. If the copy ends early, damage says why.
func (c *content) withFile(read func(*io.SectionReader)) (damage, err error) {
	if c.layers == 0 && c.in.file != nil {
		read(io.NewSectionReader(c.in, 0, c.in.size))
		return nil, nil
	}
	file, err := os.CreateTemp("", "otelgpu-*")
	if err != nil {
		return nil, fmt.Errorf("a packed or piped database or zip archive needs a temporary file: %w", err)
	}
	// The copy may hold the program's environment. Where an open file can be removed,
	// not even a crash leaves it behind.
	if os.Remove(file.Name()) != nil {
		defer os.Remove(file.Name())
	}
	defer file.Close()

	size, damage := io.Copy(file, c.Reader)
	if damage != nil && !errors.Is(damage, eventstore.ErrDamaged) {
		return nil, damage
	}
	read(io.NewSectionReader(file, 0, size))
	return damage, nil
}
