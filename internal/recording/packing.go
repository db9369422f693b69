package recording

import (
	"archive/tar"
	"archive/zip"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"

	"github.com/otelgpu/go-otelgpu/internal/recording/eventstore"
)

const (
	// MaxExpansion is how many times its size a file may unpack to, once past
	// freeExpansion. Real traces reach about 30.
	MaxExpansion  = 500
	freeExpansion = 32 << 20

	// maxLayers leaves room for a download that packs a .tar.gz of .json.gz files once more.
	maxLayers = 5

	maxZstdWindow = 128 << 20 // what zstd --long uses, and the most that zstd itself unpacks unasked
)

var (
	errExpansion  = fmt.Errorf("%w: the data unpacks to more than %d times its size", eventstore.ErrLimit, MaxExpansion)
	errLayers     = fmt.Errorf("%w: the file is packed more than %d times over; unpack it first", eventstore.ErrLimit, maxLayers)
	errZstdWindow = fmt.Errorf("%w: the zstd data needs a window of over %d MiB; pipe it in: zstd -dc --long=31 FILE | otelgpu import -",
		eventstore.ErrLimit, maxZstdWindow>>20)
)

// errLink keeps a rank that was packed as a link from going missing in silence.
const errLink = eventstore.ForeignError("this is a symbolic link; to pack the file that it leads to, use tar -h, or zip without -y")

// A packing is a compression or an archive.
type packing struct {
	name    string
	matches func(head []byte) bool

	// unpack calls visit for each file inside, until that returns false. A compression
	// holds one file with no name. The error is about the packing as a whole.
	unpack func(c *content, visit visitor) error
}

// A visitor gets a packed file's data, or the reason why it cannot be opened.
type visitor func(name string, data io.Reader, err error) bool

var packings = []packing{
	{"tar", isTar, unpackTar}, // first, since a tar archive begins with a file's name, which may be anything
	{"zip", isZip, unpackZip},
	{"gzip", startsWith("\x1f\x8b"), unpackGzip},
	{"zstd", isZstd, unpackZstd},
	{"bzip2", isBzip2, func(c *content, visit visitor) error {
		visit("", bzip2.NewReader(c.Reader), nil)
		return nil
	}},
}

func unpackGzip(c *content, visit visitor) error {
	data, err := gzip.NewReader(c.Reader)
	if err == nil {
		visit("", data, nil)
	}
	return err
}

func unpackZstd(c *content, visit visitor) error {
	data, err := zstd.NewReader(c.Reader, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	if err == nil {
		defer data.Close()
		visit("", data, nil)
	}
	return err
}

// No name from an archive is ever used as a path, so one that leads outside does no harm.
func unpackTar(c *content, visit visitor) error {
	for archive := tar.NewReader(c); ; {
		header, err := archive.Next()
		switch {
		case errors.Is(err, io.EOF):
			if more, err := nextTar(c); !more {
				return err
			}
			archive = tar.NewReader(c)
		case err != nil && !errors.Is(err, tar.ErrInsecurePath):
			return err
		case isHidden(header.Name):
		case header.Typeflag == tar.TypeSymlink:
			if !visit(header.Name, nil, errLink) {
				return nil
			}
		case header.Typeflag != tar.TypeReg && header.Typeflag != tar.TypeGNUSparse:
		case !visit(header.Name, archive, nil):
			return nil
		}
	}
}

// nextTar skips to the start of a further archive, such as a loop over several machines
// writes to one pipe. If there is none it reads to the end, where a compression has its checksum.
func nextTar(c *content) (found bool, err error) {
	const blockSize = 512
	for {
		block, err := c.Peek(blockSize)
		switch {
		case errors.Is(err, io.EOF):
			return false, nil
		case err != nil:
			return false, err
		case isTar(block):
			return true, nil
		}
		_, _ = c.Discard(blockSize) // these bytes are in the buffer already
	}
}

func unpackZip(c *content, visit visitor) (err error) {
	damage, fileErr := c.withFile(func(file *io.SectionReader) {
		var archive *zip.Reader
		if archive, err = zip.NewReader(file, file.Size()); archive == nil {
			err = fmt.Errorf("its list of files is missing, as when it is cut short (%w)", err)
			return
		}
		if err = checkZipSizes(archive, file.Size()); err != nil {
			return
		}
		for _, member := range archive.File {
			if !member.Mode().IsDir() && !isHidden(member.Name) && !visitZipped(member, visit) {
				return
			}
		}
	})
	if fileErr != nil {
		return fileErr
	}
	if damage != nil {
		return damage
	}
	return err
}

// checkZipSizes refuses an archive whose files share their data. The limit on expansion
// would not stop one, since data can take long to read and still unpack to nothing.
func checkZipSizes(archive *zip.Reader, size int64) error {
	left := uint64(size)
	for _, member := range archive.File {
		if member.CompressedSize64 > left {
			return errors.New("its files overlap, or reach past its end")
		}
		left -= member.CompressedSize64
	}
	return nil
}

func visitZipped(member *zip.File, visit visitor) bool {
	const encrypted = 1
	if member.Mode()&fs.ModeSymlink != 0 {
		return visit(member.Name, nil, errLink)
	}
	if member.Flags&encrypted != 0 {
		return visit(member.Name, nil, errors.New("the file is encrypted; unpack the archive first"))
	}
	data, err := member.Open()
	if err != nil {
		return visit(member.Name, nil, fmt.Errorf("%w; unpack the archive first", err))
	}
	defer data.Close()
	return visit(member.Name, data, nil)
}

// isHidden matches what a search of a folder leaves out, and the copies that macOS adds.
func isHidden(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "__MACOSX" || strings.HasPrefix(part, ".") && part != "." && part != ".." {
			return true
		}
	}
	return false
}

// explain turns an error of unpacking into one that readers and users understand.
func (p *packing) explain(err error, in *input) error {
	switch {
	case in.failure() != nil: // the cause is not in the data
		return in.failure()
	case errors.Is(err, io.EOF), errors.Is(err, eventstore.ErrDamaged), errors.Is(err, eventstore.ErrLimit):
		return err
	case errors.Is(err, zstd.ErrWindowSizeExceeded), errors.Is(err, zstd.ErrDecoderSizeExceeded):
		return errZstdWindow
	case errors.Is(err, io.ErrUnexpectedEOF):
		return fmt.Errorf("the %s data is %w: it is cut short", p.name, eventstore.ErrDamaged)
	}
	return fmt.Errorf("the %s data is %w: %w", p.name, eventstore.ErrDamaged, err)
}

// An unpacked reads one packed file within the limits, and keeps its first error.
type unpacked struct {
	data    io.Reader
	packing *packing
	from    *content
	err     error
}

func (u *unpacked) Read(p []byte) (n int, err error) {
	in := u.from.in
	if u.err != nil {
		return 0, u.err
	}
	n, err = u.data.Read(p)
	total := &in.unpacked[u.from.layers]
	switch *total += int64(n); {
	case *total > MaxSize:
		in.err = errSize
	case *total > freeExpansion && *total > MaxExpansion*in.read:
		in.err = errExpansion
	}
	if err != nil || in.failure() != nil {
		u.err = u.packing.explain(err, in)
	}
	return n, u.err
}
