package recording

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/klauspost/compress/gzip"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
	"github.com/otelgpu/go-otelgpu/internal/recording/kineto"
)

const (
	// MaxSize is the most bytes in a recording, packed or not.
	MaxSize = 64 << 30

	// MaxExpansion is how many times its size a gzip file may unpack to, once past
	// freeExpansion. Real traces reach about 30.
	MaxExpansion  = 500
	freeExpansion = 32 << 20
)

var (
	errSize      = fmt.Errorf("%w: the recording is larger than %d GiB", eventstore.ErrLimit, MaxSize>>30)
	errExpansion = fmt.Errorf("%w: the gzip data unpacks to more than %d times its size", eventstore.ErrLimit, MaxExpansion)
)

// An input is a source that reports progress, and stops at MaxSize or on cancellation.
type input struct {
	ctx      context.Context
	source   io.Reader
	file     *os.File // if the source is a regular file, at its start
	size     int64    // of file
	read     int64
	err      error // the last, so that it is not mistaken for damage to the data
	progress Progress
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

func (in *input) Read(p []byte) (n int, err error) {
	if in.err = in.ctx.Err(); in.err != nil {
		return 0, in.err
	}
	n, in.err = in.source.Read(p)
	if in.count(n); in.read > MaxSize {
		in.err = errSize
	}
	return n, in.err
}

func (in *input) ReadAt(p []byte, offset int64) (int, error) {
	n, err := in.file.ReadAt(p, offset)
	in.count(n)
	return n, err
}

func (in *input) count(n int) {
	in.read += int64(n)
	if in.progress != nil && in.size > 0 {
		in.progress(min(1, float64(in.read)/float64(in.size)))
	}
}

// An unpacker reads gzip within the limits.
type unpacker struct {
	packed   io.Reader
	in       *input
	gzip     *gzip.Reader
	unpacked int64
	err      error
}

func (u *unpacker) Read(p []byte) (n int, err error) {
	if u.err != nil {
		return 0, u.err
	}
	if u.gzip == nil {
		u.gzip, err = gzip.NewReader(u.packed)
	}
	if err == nil {
		n, err = u.gzip.Read(p)
	}
	u.unpacked += int64(n)
	switch {
	case u.unpacked > MaxSize:
		err = errSize
	case u.unpacked > freeExpansion && u.unpacked > MaxExpansion*u.in.read:
		err = errExpansion
	case err == nil, errors.Is(err, io.EOF), errors.Is(err, u.in.err), errors.Is(err, eventstore.ErrLimit):
	case errors.Is(err, io.ErrUnexpectedEOF):
		err = fmt.Errorf("the gzip data is %w: it is cut short", kineto.ErrDamaged)
	default:
		err = fmt.Errorf("the gzip data is %w: %w", kineto.ErrDamaged, err)
	}
	u.err = err
	return n, err
}
