package otlp

import (
	"context"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
)

// File returns a file of OTLP/JSON lines, as the Collector's file exporter writes
// them. The name "-" is standard output. A regular file appears only when
// Shutdown succeeds; until then, one that was there stays as it is.
func File(name string) (Destination, error) {
	out, err := atomicfile.Create(name)
	if err != nil {
		return nil, err
	}
	return &jsonFile{out: out}, nil
}

type jsonFile struct {
	out  *atomicfile.File
	line []byte
}

func (f *jsonFile) traits() traits {
	// Lines stay under the 1 MiB that the Collector's file receivers read by default.
	t := traits{requestBytes: 256 << 10, local: true}
	if !f.out.IsStream() {
		t.discard = f.out.Abort
	}
	return t
}

func (f *jsonFile) send(_ context.Context, b batch) (inUse bool, _ *failure) {
	f.line = append(appendJSON(f.line[:0], b), '\n')
	if _, err := f.out.Write(f.line); err != nil {
		return false, &failure{kind: broken, error: err}
	}
	return false, nil
}

func (f *jsonFile) close(context.Context) error { return f.out.Commit() }
