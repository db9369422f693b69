//go:build linux

package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

func TestRunPassesStreamsAndStatusThrough(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	temporary := t.TempDir()
	var stdout, stderr strings.Builder
	cmd := m.otelgpu("run", "sh", "-c", `"$0" "kernel k"; cat; echo "$1"; echo err >&2; exit 42`, m.program, "--html")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = strings.NewReader("in\n"), &stdout, &stderr
	cmd.Env = append(cmd.Env, "TMPDIR="+temporary)
	_ = cmd.Run()
	if status := cmd.ProcessState.ExitCode(); status != 42 || stdout.String() != "in\n--html\n" {
		t.Errorf("got status %d and the output %q", status, stdout.String())
	}
	wantMessages(t, stderr.String(), "err\n", "Top kernels", "Simulated GPU")
	if left, _ := os.ReadDir(temporary); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}

func TestRunDiesAsItsCommandDid(t *testing.T) {
	for _, sig := range []syscall.Signal{unix.SIGINT, unix.SIGKILL, unix.SIGSEGV, unix.SIGPIPE, unix.SIGUSR1} {
		t.Run(unix.SignalName(sig), func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			cmd := m.otelgpu("run", m.program, "kernel k", "flush", fmt.Sprintf("raise %d", sig))
			cmd.Dir = t.TempDir() // for a core
			p := m.start(cmd)
			p.wantEnd("signal: " + sig.String())
			wantMessages(t, p.messages(), "Top kernels")
		})
	}
}

// echoSignals prints the name of each signal that it gets, and ends at SIGTERM.
const echoSignals = `for s in INT HUP QUIT USR1 USR2; do trap "echo $s" $s; done; trap "echo TERM; exit 3" TERM
echo ready; i=0; while [ $((i += 1)) -lt 6000 ]; do sleep 0.02; done`

func TestRunForwardsSignals(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	p := m.start(m.otelgpu("run", "sh", "-c", echoSignals))
	p.line()
	for _, sig := range []syscall.Signal{unix.SIGINT, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2, unix.SIGTERM} {
		p.signal(sig)
		if got := p.line(); "SIG"+got != unix.SignalName(sig) {
			t.Errorf("sent %v, and the command got %s", sig, got)
		}
	}
	p.wantEnd("exit status 3")
}

func TestRunKeepsAnIgnoredHangUpIgnored(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	cmd := exec.Command("sh", "-c", `trap "" HUP; exec "$0" run sh -c 'kill -HUP $$; echo survived'`, m.otelgpu().Path)
	cmd.Env = m.env
	wantMessages(t, succeed(t, cmd), "survived")
}

func TestCtrlCReachesTheCommandOnce(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	keyboard, err := os.OpenFile("/dev/ptmx", os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer keyboard.Close()
	check(t, unix.IoctlSetPointerInt(int(keyboard.Fd()), unix.TIOCSPTLCK, 0))
	number, err := unix.IoctlGetUint32(int(keyboard.Fd()), unix.TIOCGPTN)
	check(t, err)
	terminal, err := os.OpenFile(fmt.Sprintf("/dev/pts/%d", number), os.O_RDWR|unix.O_NOCTTY, 0)
	check(t, err)
	defer terminal.Close()

	cmd := m.otelgpu("run", "sh", "-c", "test -t 0 || exit; "+echoSignals)
	cmd.Stdin, cmd.SysProcAttr.Setctty = terminal, true
	stdout, err := cmd.StdoutPipe()
	check(t, err)
	check(t, cmd.Start())
	p := &process{t: t, cmd: cmd, stdout: bufio.NewReader(stdout)}
	p.line()

	// Two signals at once would merge, so a second copy is held back until the first has been seen.
	p.signal(unix.SIGSTOP)
	_, err = keyboard.WriteString("\x03")
	check(t, err)
	got := p.line()
	p.signal(unix.SIGCONT)
	for _, sig := range []syscall.Signal{unix.SIGUSR1, unix.SIGTERM} {
		p.signal(sig)
		got += " " + p.line()
	}
	if got != "INT USR1 TERM" {
		t.Errorf("the command got %s", got)
	}
	p.wantEnd("exit status 3")
}

func TestRunDoesNotWaitForADaemon(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	p := m.start(m.otelgpu("run", "sh", "-c", `exec 3<&0; "$0" <&3 & trap "exit 0" TERM; wait`, m.program))
	p.do("kernel k", "flush")
	p.signal(unix.SIGTERM)
	p.wantEnd("exit status 0")
	wantMessages(t, p.messages(), "stopped tracing 1 program", "Top kernels")
}

func TestLibraryLeavesSignalsAndDescriptorsAlone(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	p := m.start(m.otelgpu("run", m.program))
	tasks := fmt.Sprintf("/proc/%d/task/", p.do("kernel k", "flush", "pid"))
	threads, err := os.ReadDir(tasks)
	check(t, err)
	ours := 0
	for _, thread := range threads {
		status, _ := os.ReadFile(tasks + thread.Name() + "/status")
		if !strings.Contains(string(status), "Name:\totelgpu\n") {
			continue
		}
		ours++
		// All are blocked but SIGKILL and SIGSTOP, and none is caught; the C library has 32 and 33.
		for field, want := range map[string]uint64{"SigBlk:": 0x7ffbfeff, "SigCgt:": 0} {
			var got uint64
			_, value, _ := strings.Cut(string(status), field)
			if _, err := fmt.Sscanf(value, "%x", &got); err != nil || got&0x7fffffff != want {
				t.Errorf("%s is %x (%v)", field, got, err)
			}
		}
	}
	if ours != 1 {
		t.Errorf("the library has %d threads", ours)
	}
	if n := p.do(`shell ls -l /proc/$$/fd | grep -c -e socket: -e eventfd`); n != 0 {
		t.Errorf("%d descriptors outlived exec", n)
	}
}

func TestLibraryLetsGoOfDescriptorsThatTheProgramReuses(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket := m.socket()
	agent, p := m.startAgent(socket), m.startProgram(socket)
	p.do("kernel before", "flush")
	agent.await("tracing program")
	p.do("reuse-descriptors", "flush")
	agent.await("is gone") // and the library connects again
	p.do("flush", "kernel after", "flush")
	if damage := p.do("descriptor-damage"); damage != 0 {
		t.Errorf("the program's descriptors have the damage %03b", damage)
	}
	p.finish()
	agent.stop().wantPaths(t, "kernel", "gpu window > before", "gpu window > after")
}

func TestRunStartsWhatAShellWould(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	folder := t.TempDir()
	for name, text := range map[string]string{
		"bare": `echo "got $1" >&2; exit 7`, "dotted": "#!/bin/sh\nexit 8", "crlf": "#!/bin/sh\r\n", "foreign": "\x7fELF\x00",
	} {
		// A file that this process wrote could be open in a child that another test has just forked.
		write := exec.Command("sh", "-c", `cat >"$0" && chmod +x "$0"`, filepath.Join(folder, name))
		write.Stdin = strings.NewReader(text)
		succeed(t, write)
	}
	for _, c := range []struct{ command, end, message string }{
		{"./bare", "exit status 7", "got a b"},
		{"dotted", "exit status 8", ""},
		{"./crlf", "exit status 1", "cannot run ./crlf: the interpreter in its #! line is missing"},
		{"./foreign", "exit status 1", "cannot run ./foreign: exec format error"},
		{"./absent", "exit status 1", "cannot run ./absent: no such file"},
	} {
		cmd := m.otelgpu("run", c.command, "a b")
		cmd.Dir, cmd.Env = folder, append(cmd.Environ(), "PATH=.:"+os.Getenv("PATH"))
		p := m.start(cmd)
		p.wantEnd(c.end)
		wantMessages(t, p.messages(), c.message)
	}
}

func TestRunThatIsEndedWhileItCompilesLeavesNoFile(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	compiler, folder := filepath.Join(t.TempDir(), "cc"), t.TempDir()
	check(t, os.WriteFile(compiler, []byte("kill $PPID; while kill -0 $PPID; do sleep 0.02; done"), 0o600))
	cmd := m.otelgpu("run", "--output", filepath.Join(folder, "spans.jsonl"), "true")
	cmd.Env = append(cmd.Environ(), "XDG_CACHE_HOME="+t.TempDir(), "CC=sh "+compiler)
	m.start(cmd).wantEnd("signal: terminated")
	if left, _ := os.ReadDir(folder); len(left) > 0 {
		t.Errorf("%v was left behind", left)
	}
}

func TestBacklogLeavesReusedDescriptorsAlone(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	p := m.start(m.otelgpu("run", m.program))
	if damage := p.do("kernel k", "flush", "reuse-descriptors", "bulk 100000", "descriptor-damage"); damage != 0 {
		t.Errorf("the program's descriptors have the damage %03b", damage)
	}
	p.finish()
}
