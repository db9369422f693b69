//go:build !linux

package agent

import (
	"errors"
	"io/fs"
	"net"
)

// Listen fails: there is nothing to trace here.
func Listen(string, fs.FileMode) (*net.UnixListener, error) { return nil, errors.ErrUnsupported }

func hasHungUp(*net.UnixConn) bool { return false }

func (r *greetingReader) Read(p []byte) (int, error) { return r.conn.Read(p) }
