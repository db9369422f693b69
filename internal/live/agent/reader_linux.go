package agent

import (
	"io"
	"net"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

// After this many reads with no wait between them, reads tell the runtime again, so that it can preempt.
const maxQuietReads = 32

// A streamReader reads a client's stream without waking the Go runtime's monitor thread.
//
// An ordinary system call wakes that thread, which then polls every few microseconds for as
// long as the agent works. The socket never blocks, so the runtime need not know of a read.
// But only the monitor preempts a goroutine, so a long series of reads does wake it, and one
// busy client cannot starve the others.
type streamReader struct {
	conn       syscall.RawConn
	attempt    func(fd uintptr) (done bool)
	quietReads int

	buffer []byte
	n      int
	errno  syscall.Errno
}

func newStreamReader(conn *net.UnixConn) io.Reader {
	raw, err := conn.SyscallConn()
	if err != nil {
		return conn
	}
	r := &streamReader{conn: raw}
	r.attempt = r.readOnce // Making this for each read would allocate.
	return r
}

// Read needs a buffer that is not empty.
func (r *streamReader) Read(buffer []byte) (int, error) {
	r.buffer = buffer
	switch err := r.conn.Read(r.attempt); {
	case err != nil:
		return 0, err
	case r.errno != 0:
		return 0, r.errno
	case r.n == 0:
		return 0, io.EOF
	}
	return r.n, nil
}

func (r *streamReader) readOnce(fd uintptr) (done bool) {
	var n uintptr
	if r.quietReads++; r.quietReads <= maxQuietReads {
		n, _, r.errno = unix.RawSyscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&r.buffer[0])), uintptr(len(r.buffer)))
	} else {
		n, _, r.errno = unix.Syscall(unix.SYS_READ, fd, uintptr(unsafe.Pointer(&r.buffer[0])), uintptr(len(r.buffer)))
	}
	switch r.n = int(n); r.errno {
	case unix.EINTR:
		return r.readOnce(fd)
	case unix.EAGAIN:
		r.quietReads = 0
		return false
	default:
		return true
	}
}
