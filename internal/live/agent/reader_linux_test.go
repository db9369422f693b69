package agent

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"syscall"
	"testing"
)

func connectedPair(t *testing.T) (client net.Conn, served *net.UnixConn) {
	path := socketPath(t)
	listener, err := Listen(path, 0o600)
	check(t, err)
	defer listener.Close()
	client, err = net.Dial("unix", path)
	check(t, err)
	served, err = listener.AcceptUnix()
	check(t, err)
	t.Cleanup(func() { client.Close(); served.Close() })
	return client, served
}

// The stream is larger than the socket's buffer, and the reads are small. So the reader
// both waits, and makes long series of reads with no wait.
func TestStreamReaderGivesEveryByteAndThenTheEnd(t *testing.T) {
	client, served := connectedPair(t)
	sent := make([]byte, 4<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	go func() {
		_, _ = client.Write(sent)
		client.Close()
	}()
	var got bytes.Buffer
	_, err := io.CopyBuffer(struct{ io.Writer }{&got}, newStreamReader(served), make([]byte, 500))
	if err != nil || !bytes.Equal(got.Bytes(), sent) {
		t.Errorf("got %d of %d bytes, and the error %v", got.Len(), len(sent), err)
	}
}

func TestStreamReaderReportsABrokenOrClosedConnection(t *testing.T) {
	client, served := connectedPair(t)
	_, err := served.Write([]byte("unread")) // Linux resets a connection that is closed with data unread.
	check(t, err)
	check(t, client.Close())
	reader := newStreamReader(served)
	if n, err := reader.Read(make([]byte, 1)); n != 0 || !errors.Is(err, syscall.ECONNRESET) {
		t.Errorf("after a reset, a read gave %d and %v", n, err)
	}
	check(t, served.Close())
	if n, err := reader.Read(make([]byte, 1)); n != 0 || !errors.Is(err, net.ErrClosed) {
		t.Errorf("after Close, a read gave %d and %v", n, err)
	}
}
