package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"
)

// Listen makes a socket with the given permissions. It takes the place of one that
// an earlier agent left behind, and of nothing else.
func Listen(path string, mode fs.FileMode) (*net.UnixListener, error) {
	path, err := filepath.Abs(path) // Go takes a leading @ for an abstract name, which is open to all.
	if err != nil {
		return nil, err
	}
	if len(path) > MaxSocketPath {
		return nil, fmt.Errorf("the socket's path %s is longer than the %d bytes that Linux allows; choose a shorter one", path, MaxSocketPath)
	}
	if err := removeStale(path); err != nil {
		return nil, err
	}
	// The file gets the mode that the socket has when it is bound, so it is never open to others.
	config := net.ListenConfig{Control: func(_, _ string, c syscall.RawConn) error {
		var err error
		return errors.Join(c.Control(func(fd uintptr) { err = unix.Fchmod(int(fd), uint32(mode)) }), err)
	}}
	listener, err := config.Listen(context.Background(), "unix", path)
	if err != nil {
		return nil, fmt.Errorf("%w; choose a path in a folder that exists and that this user can write to", err)
	}
	if err := os.Chmod(path, mode); err != nil { // The umask may have taken bits away.
		return nil, errors.Join(err, listener.Close())
	}
	return listener.(*net.UnixListener), nil
}

func removeStale(path string) error {
	info, err := os.Lstat(path)
	if err != nil {
		return nil // If that matters, binding will say so.
	}
	if info.Mode().Type() != fs.ModeSocket {
		return fmt.Errorf("%s exists and is not a socket; choose another path", path)
	}
	conn, err := net.Dial("unix", path)
	if errors.Is(err, unix.ECONNREFUSED) {
		return os.Remove(path)
	}
	if err == nil {
		_ = conn.Close()
	}
	return fmt.Errorf("%s is in use, perhaps by another agent; stop that, or choose another path", path)
}

// hasHungUp reports whether the client has gone, even if not all that it sent has been read.
func hasHungUp(conn *net.UnixConn) bool {
	state := []unix.PollFd{{Events: unix.POLLRDHUP}}
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) {
			state[0].Fd = int32(fd)
			_, _ = unix.Poll(state, 0)
		})
	}
	return state[0].Revents != 0
}

func (r *greetingReader) Read(p []byte) (int, error) {
	control := make([]byte, unix.CmsgSpace(4)) // The kernel closes any descriptors that do not fit.
	n, controlLength, _, _, err := r.conn.ReadMsgUnix(p, control)
	messages, _ := unix.ParseSocketControlMessage(control[:max(controlLength, 0)])
	for _, message := range messages {
		descriptors, _ := unix.ParseUnixRights(&message)
		for _, fd := range descriptors {
			// Only a file in memory has seals. Reading any other could block for ever.
			if _, err := unix.FcntlInt(uintptr(fd), unix.F_GET_SEALS, 0); err == nil && r.status.file == nil {
				r.status.file = os.NewFile(uintptr(fd), "status page")
			} else {
				_ = unix.Close(fd)
			}
		}
	}
	if errors.Is(err, io.EOF) {
		err = io.EOF // as io.Reader requires
	}
	return max(n, 0), err
}

func peerUID(conn *net.UnixConn) (uid int, err error) {
	raw, err := conn.SyscallConn()
	if err != nil {
		return 0, err
	}
	var peer *unix.Ucred
	if controlErr := raw.Control(func(fd uintptr) { peer, err = unix.GetsockoptUcred(int(fd), unix.SOL_SOCKET, unix.SO_PEERCRED) }); controlErr != nil || err != nil {
		return 0, errors.Join(controlErr, err)
	}
	return int(peer.Uid), nil
}

func writeIfRoom(conn *net.UnixConn, data []byte) {
	if raw, err := conn.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _ = unix.Send(int(fd), data, unix.MSG_DONTWAIT|unix.MSG_NOSIGNAL) })
	}
}

// IsOurs reports whether this user owns the file at a path, without following a link there.
func IsOurs(path string) bool {
	var stat syscall.Stat_t
	return syscall.Lstat(path, &stat) == nil && int(stat.Uid) == os.Geteuid()
}
