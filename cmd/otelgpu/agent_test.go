//go:build linux

package main

import (
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"syscall"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

func TestAgentThatIsAbsent(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	p := m.startProgram(m.socket())
	if status := p.do("bulk 1000", "flush"); status != -1 {
		t.Errorf("the flush returned %d", status)
	}
	p.await("GPU work is being dropped")
	p.do("bulk 234")
	p.finish()
	wantMessages(t, p.messages(), "GPU operations dropped: 1234,", "No such file")
}

func TestAgentThatIsKilledAndRestarted(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket := m.socket()
	agent, p := m.startAgent(socket), m.startProgram(socket)
	p.do(pushFor(1), "kernel before", "flush")
	agent.signal(syscall.SIGKILL)
	agent.wait()

	// No agent sees the first request end, or the second begin.
	p.do("pop", pushFor(2), "bulk 500", "flush")
	agent = m.startAgent(socket)
	agent.await("tracing program")
	p.do("kernel unknown", pushFor(3), "kernel after", "pop", "pop", "kernel outside")
	p.finish()
	spans := agent.stop()
	spans.wantPaths(t, "kernel", "gpu window > unknown", "request 3 > after", "gpu window > outside")
	wantMessages(t, agent.messages(), "no_agent (operations: 500)", "for 503 GPU operations")
	if model := spans.named(t, "after").Attributes.Text("hw.model"); model != cudasim.DeviceName {
		t.Errorf("the new agent knows the device as %q", model)
	}
}

func TestAgentThatIsSlow(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket := m.socket()
	agent, p := m.startAgent(socket), m.startProgram(socket)
	p.do(pushFor(1), "kernel first", "flush")
	agent.signal(syscall.SIGSTOP)

	// This is more than the library holds, and the program must get through it.
	const bulk = 800_000
	if status := p.do(fmt.Sprint("bulk ", bulk), "pop", pushFor(2), "flush 100"); status != -1 {
		t.Errorf("the flush returned %d", status)
	}
	if kilobytes := peakMemory(t, p); kilobytes > 128<<10 {
		t.Errorf("the program grew to %d kB", kilobytes)
	}
	agent.signal(syscall.SIGCONT)
	p.do("flush", "kernel last", "pop")
	p.finish()

	spans := agent.stop()
	if path := spans.path(spans.named(t, "last")); path != "request 2 > last" {
		t.Errorf("the last kernel is at %s", path)
	}
	counts := regexp.MustCompile(`(?s).*capture_overflow \(records: (\d+)\)`).FindStringSubmatch(agent.messages())
	if counts == nil {
		t.Fatalf("no loss was reported:\n%s", agent.messages())
	}
	// Each launch makes three records: the claim, the call and the kernel.
	lost, _ := strconv.ParseInt(counts[1], 10, 64)
	if kept := spans.operations() - 2; kept < 100_000 || max(3*(bulk-kept)-lost, lost-3*(bulk-kept)) > 100 {
		t.Errorf("%d of %d kernels arrived, and %d records were reported lost", kept, bulk, lost)
	}
}

func TestProgramEndsWhateverHangs(t *testing.T) {
	t.Parallel()
	t.Run("agent", func(t *testing.T) {
		m := newMachine(t, cudasim.Config{})
		socket := m.socket()
		m.startAgent(socket).signal(syscall.SIGSTOP)
		p := m.startProgram(socket)
		p.do("bulk 100")
		p.finish()
		wantMessages(t, p.messages(), "GPU operations dropped: 100,", "it stopped reading")
	})
	t.Run("kernel", func(t *testing.T) {
		m := newMachine(t, cudasim.Config{})
		spans, messages := m.trace(m.program, "kernel k", "endless")
		spans.wantPaths(t, "kernel", "gpu window > k")
		wantMessages(t, messages, "unfinished (operations: 1)")
	})
	t.Run("CUPTI", func(t *testing.T) {
		m := newMachine(t, cudasim.Config{})
		spans, _ := m.trace(m.program, "kernel k", "flush", "hang-cupti")
		spans.wantPaths(t, "kernel", "gpu window > k")
	})
}

func TestProgramThatIsKilled(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket, receiver := m.socket(), m.startReceiver()
	agent, p := m.startAgent(socket, "--endpoint", receiver.GRPCEndpoint()), m.startProgram(socket)

	// Nothing asks for a flush. The second request shows that the periodic one has passed the first.
	p.do(pushFor(1), "kernel a", pushFor(2), "kernel b", "pop", "linger")
	eventually(t, "the second request", func() bool { return liveSpans(receiver.Spans()).operations() > 0 })
	p.signal(syscall.SIGKILL)
	agent.await("is gone, after 2 GPU operations") // though its forked child is not
	agent.stop().wantPaths(t, "kernel", "request 1 > a", "request 2 > b")
}

// The simulator fails the test if the child calls CUPTI.
func TestForkedChildEndsAndDisturbsNothing(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket := m.socket()
	agent, p := m.startAgent(socket), m.startProgram(socket)
	p.do(pushFor(1), "kernel before")
	for range 20 {
		if status := p.do("fork pop;" + pushFor(2) + ";flush;pop"); status != 0 {
			t.Fatalf("the child ended with the wait status %#x", status)
		}
	}
	p.do("kernel after", "pop")
	p.finish()
	agent.stop().wantPaths(t, "kernel", "request 1 > before", "request 1 > after")
}

func TestLibrarySaysWhyItIsRefused(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket, relay := m.socket(), m.socket()
	agent := m.startAgent(socket)

	// The relay makes the library look like that of a later release.
	listener, err := net.Listen("unix", relay)
	check(t, err)
	defer listener.Close()
	go func() {
		for {
			library, err := listener.Accept()
			if err != nil {
				return
			}
			if upstream, err := net.Dial("unix", socket); err == nil {
				head := make([]byte, 16)
				_, _ = io.ReadFull(library, head)
				head[8] = 99
				_, _ = upstream.Write(head)
				_, _ = io.Copy(library, upstream)
				upstream.Close()
			}
			library.Close()
		}
	}()
	p := m.startProgram(relay)
	p.do("kernel k", "flush")
	p.finish()
	for _, messages := range []string{p.messages(), agent.messages()} {
		wantMessages(t, messages, "the library has format 99 and the agent format")
	}
}

func TestAgentSocketMode(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	for want, flags := range map[os.FileMode][]string{0o600: nil, 0o666: {"--socket-mode=0666"}} {
		socket := m.socket()
		agent := m.startAgent(socket, flags...)
		if info, err := os.Stat(socket); err != nil || info.Mode().Perm() != want {
			t.Errorf("with %v the socket is %v, %v", flags, info, err)
		}
		agent.stop()
		wantMessages(t, agent.messages(), "no process was traced")
	}
}

func TestAgentOutlivesTheReaderOfItsMessages(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket, output := m.socket(), filepath.Join(t.TempDir(), "spans.jsonl")
	cmd := exec.Command("sh", "-c", `exec "$@" 2>&1`, "sh", m.otelgpu().Path, "agent", "--socket", socket, "--output", output)
	cmd.Env = m.env
	agent := sidecar{m.start(cmd), output}
	agent.line()
	check(t, agent.stdoutPipe.Close())
	p := m.startProgram(socket)
	p.do("kernel k")
	p.finish()
	agent.stop().wantPaths(t, "kernel", "gpu window > k")
}

func TestMemoryIsFlatOverAMillionContexts(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket := m.socket()
	agent, p := m.startAgent(socket), m.startProgram(socket)
	peaksAfter := func(requests int) [2]int {
		if p.do("start", fmt.Sprint("serve ", requests)) != 0 {
			t.Fatal("a flush failed")
		}
		return [2]int{peakMemory(t, p), peakMemory(t, agent.process)}
	}
	early, late := peaksAfter(400_000), peaksAfter(600_000)
	p.finish()
	agent.await("after 1000000 GPU operations")
	t.Logf("peak kB of the program and the agent: %v, then %v", early, late)
	// Peaks vary with the scheduler. Keeping the names alone would take 45 MB, and
	// twice that with a garbage collector.
	for i, who := range []string{"program", "agent"} {
		if late[i]-early[i] > [2]int{32 << 10, 64 << 10}[i] {
			t.Errorf("the %s grew from %d to %d kB", who, early[i], late[i])
		}
	}
}

func peakMemory(t *testing.T, p *process) (kilobytes int) {
	t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", p.cmd.Process.Pid))
	check(t, err)
	kilobytes, err = strconv.Atoi(string(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindSubmatch(status)[1]))
	check(t, err)
	return kilobytes
}
