package agent

import (
	"encoding/binary"
	"net"
	"os"
)

// A statusPage is memory that a traced process shares with us, and that outlasts it. It tells
// whether a process that ended without a last round had anything left to send. The library's
// status.c defines it: the buffers that CUPTI asked for, the buffers sent, and the phase.
type statusPage struct {
	file *os.File // nil if the process gave none, as released libraries do not
}

const (
	phaseRunning  = 0
	phaseFinished = 2
)

// isComplete reports whether all of the process's records are known to have been sent.
func (p *statusPage) isComplete() bool {
	var page [24]byte
	if _, err := p.file.ReadAt(page[:], 0); err != nil {
		return false
	}
	requested, sent, phase := binary.LittleEndian.Uint64(page[:]), binary.LittleEndian.Uint64(page[8:]), binary.LittleEndian.Uint64(page[16:])
	return phase == phaseFinished || phase == phaseRunning && requested == sent
}

func (p *statusPage) close() { _ = p.file.Close() }

// A greetingReader reads a connection, and keeps the first status page that comes over it.
type greetingReader struct {
	conn   *net.UnixConn
	status statusPage
}
