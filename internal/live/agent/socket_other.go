//go:build !linux

package agent

import (
	"errors"
	"io"
	"io/fs"
	"net"
)

// Listen fails: there is nothing to trace here.
func Listen(string, fs.FileMode) (*net.UnixListener, error) { return nil, errors.ErrUnsupported }

func hasHungUp(*net.UnixConn) bool { return false }

func (r *greetingReader) Read(p []byte) (int, error) { return r.conn.Read(p) }

func newStreamReader(conn *net.UnixConn) io.Reader { return conn }

func peerUID(*net.UnixConn) (int, error) { return 0, errors.ErrUnsupported }

func writeIfRoom(*net.UnixConn, []byte) {}

// IsOurs reports false, since no agent runs on this system.
func IsOurs(string) bool { return false }
