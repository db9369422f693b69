// Package atomicfile writes a file so that a failed run never leaves half of it
// in place of a good one.
//
// A regular file is written beside its destination and renamed over it. A
// symbolic link is followed and kept. What cannot be replaced is written to
// directly: "-" (standard output), devices, pipes, and names of open descriptors
// such as /dev/stdout.
package atomicfile

import (
	"bufio"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"
)

// A File is an output that takes its name only when it is committed. It does no
// buffering. Abort may be called while another goroutine writes.
type File struct {
	name   string // as the user gave it
	file   *os.File
	target string // what Commit replaces; empty for a stream

	patience time.Duration // zero: for ever

	mu  sync.Mutex
	err error // the first failure, or fs.ErrClosed once finished
}

// Create starts a file. Follow it with a deferred Abort, and Commit on success.
func Create(name string) (*File, error) {
	f := &File{name: name}
	if err := f.open(); err != nil {
		return nil, f.explain(err)
	}
	return f, nil
}

// Write creates name from what fill writes to a buffered writer. If anything
// fails, a file that was there before stays as it was.
func Write(name string, fill func(io.Writer) error) error {
	f, err := Create(name)
	if err != nil {
		return err
	}
	defer f.Abort()
	w := bufio.NewWriterSize(f, 64<<10)
	if err := fill(w); err != nil {
		return err
	}
	if err := w.Flush(); err != nil {
		return err
	}
	return f.Commit()
}

func (f *File) open() error {
	if f.name == "" {
		return errors.New("the name is empty")
	}
	if f.file = standardStream(f.name); f.file != nil {
		return nil
	}
	old, err := os.Stat(f.name)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	target, err := followLinks(f.name)
	if err != nil {
		return err
	}
	if old != nil {
		// This also refuses a folder, and a file that its owner made read-only,
		// which a rename would replace regardless.
		if f.file, err = os.OpenFile(f.name, os.O_WRONLY|os.O_APPEND, 0); err != nil {
			return err
		}
		if !isReplaceable(old, target) {
			return nil
		}
		_ = f.file.Close()
	}

	f.target = target
	dir, _ := filepath.Split(target)
	temp := dir + ".otelgpu-" + rand.Text()[:10] + ".tmp"
	// Unlike os.CreateTemp, this lets the umask decide who may read a new file.
	if f.file, err = os.OpenFile(temp, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666); err != nil {
		return err
	}
	if old != nil {
		_ = f.file.Chmod(old.Mode().Perm()) // some file systems have no modes
	}
	return nil
}

// standardStream returns nil unless name stands for one.
func standardStream(name string) *os.File {
	switch name {
	case "-", "/dev/stdout":
		return os.Stdout
	case "/dev/stderr":
		return os.Stderr
	}
	return nil
}

func isReplaceable(old fs.FileInfo, target string) bool {
	return old.Mode().IsRegular() && !isDescriptor(target)
}

// followLinks returns where a chain of symbolic links ends, even if nothing is
// there yet. Paths are not cleaned, since ".." after a linked folder would move.
func followLinks(path string) (string, error) {
	for range 255 {
		link, err := os.Readlink(path)
		if err != nil || isDescriptor(path) {
			return path, nil
		}
		if !filepath.IsAbs(link) {
			dir, _ := filepath.Split(path)
			link = dir + link
		}
		path = link
	}
	return "", errors.New("too many levels of symbolic links")
}

// isDescriptor reports whether path names a file that a process has open. Its
// holder would not see a replacement.
func isDescriptor(path string) bool {
	return strings.HasPrefix(path, "/dev/fd/") ||
		strings.HasPrefix(path, "/proc/") && filepath.Base(filepath.Dir(path)) == "fd"
}

// IsStream reports whether writes take effect at once, so that Abort cannot
// take them back.
func (f *File) IsStream() bool { return f.target == "" }

// IsStream reports whether a File of that name would be a stream.
func IsStream(name string) bool {
	if standardStream(name) != nil {
		return true
	}
	info, err := os.Stat(name)
	target, _ := followLinks(name) // Create reports a loop
	return err == nil && !isReplaceable(info, target)
}

// SetPatience makes Write fail with os.ErrDeadlineExceeded once the reader of a
// named pipe has taken nothing for that long. Call it before Write.
func (f *File) SetPatience(d time.Duration) { f.patience = d }

func (f *File) write(p []byte) (written int, err error) {
	for f.patience > 0 && f.file.SetWriteDeadline(time.Now().Add(f.patience)) == nil {
		n, err := f.file.Write(p[written:])
		if written += n; n == 0 || !errors.Is(err, os.ErrDeadlineExceeded) {
			_ = f.file.SetWriteDeadline(time.Time{}) // a standard stream has other writers
			return written, err
		}
	}
	n, err := f.file.Write(p[written:])
	return written + n, err
}

// Write implements io.Writer. After it has failed, so does Commit.
func (f *File) Write(p []byte) (int, error) {
	n, err := f.write(p)
	if err != nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		if f.err == nil {
			f.err = err
		}
		return n, f.explain(err)
	}
	return n, nil
}

// Commit puts the file in place. If that fails, it is as if Abort was called.
func (f *File) Commit() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	err := f.err
	if err == nil {
		err = f.publish()
	}
	f.err = fs.ErrClosed
	if err != nil {
		f.discard()
		return f.explain(err)
	}
	return nil
}

func (f *File) publish() error {
	if f.IsStream() {
		return f.close()
	}
	// Some file systems report a full disk only now.
	if err := f.file.Sync(); err != nil && !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	if err := f.close(); err != nil {
		return err
	}
	return os.Rename(f.file.Name(), f.target)
}

// Abort discards what was written. After Commit it does nothing.
func (f *File) Abort() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.err = fs.ErrClosed
	f.discard()
}

func (f *File) discard() {
	_ = f.close()
	if !f.IsStream() {
		_ = os.Remove(f.file.Name())
	}
}

func (f *File) close() error {
	if f.file == os.Stdout || f.file == os.Stderr {
		return nil
	}
	return f.file.Close()
}

// explain names the user's file in place of the temporary one.
func (f *File) explain(err error) error {
	if cause := errors.Unwrap(err); cause != nil {
		err = cause
	}
	if f.name == "-" {
		return fmt.Errorf("cannot write to standard output: %w", err)
	}
	return fmt.Errorf("cannot write %q: %w", f.name, err)
}
