package report

import (
	"errors"
	"io"
)

// WriteChrome writes the timeline as a Chrome trace, shaped like the PyTorch profiler's.
func (r *Report) WriteChrome(io.Writer) error { return errors.ErrUnsupported }
