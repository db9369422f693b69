package recording

import (
	"bytes"
	"errors"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

// headSize is how much of a file is enough to tell what it is.
const headSize = 512

var (
	gzipMagic      = []byte("\x1f\x8b")
	sqliteMagic    = []byte("SQLite format 3\x00")
	utf8BOM        = []byte("\xef\xbb\xbf")
	utf16LittleBOM = []byte("\xff\xfe")
	utf16BigBOM    = []byte("\xfe\xff")
)

// ErrNsysReport is the error for a .nsys-rep or .qdrep file, which only Nsight
// Systems itself can read.
var ErrNsysReport = errors.New("this is an Nsight Systems report, which must be exported to SQLite first")

// lookalikes are files that people may take for a recording.
var lookalikes = []struct {
	offset int
	magic  string
	err    error
}{
	{0, "NVIDIA Tegra Profiler Report", ErrNsysReport},
	{0, "NVR\x00", errors.New("this is an Nsight Compute report, which has no timeline; record with Nsight Systems")},
	{0, "version https://git-lfs", errors.New("this is a Git LFS pointer, not the recording; fetch that with: git lfs pull")},
	{0, "PK\x03\x04", errors.New("this is a zip archive; unpack it first")},
	{257, "ustar", errors.New("this is a tar archive; unpack it first")},
	{0, "\x28\xb5\x2f\xfd", errors.New("this is packed with zstd; pipe it in: zstd -dc FILE | otelgpu import -")},
	{0, "\xfd7zXZ\x00", errors.New("this is packed with xz; pipe it in: xz -dc FILE | otelgpu import -")},
	{0, "BZh", errors.New("this is packed with bzip2; pipe it in: bzip2 -dc FILE | otelgpu import -")},
	{0, string(gzipMagic), errors.New("this is packed with gzip more than twice; unpack it first")},
	{0, "<", errors.New("this is HTML or XML, not a recording; a download may have saved a web page in its place")},
}

// checkJSON says what a file is, if it does not begin as JSON does.
func checkJSON(head []byte) error {
	text := bytes.TrimLeft(head, " \t\r\n")
	if len(text) == 0 && len(head) < headSize-len(utf8BOM) {
		return errors.New("the file is empty")
	}
	if len(text) == 0 || text[0] == '{' || text[0] == '[' {
		return nil
	}
	for _, kind := range lookalikes {
		if bytes.HasPrefix(head[min(kind.offset, len(head)):], []byte(kind.magic)) {
			return kind.err
		}
	}
	if len(bytes.Trim(head, "\x00")) == 0 {
		return errors.New("the file begins with nothing but zero bytes, as when a machine stops before its data reaches the disk")
	}
	return eventstore.ForeignError("this is neither JSON from the PyTorch profiler nor an SQLite export from Nsight Systems")
}
