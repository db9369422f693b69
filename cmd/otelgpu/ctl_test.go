//go:build linux

package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
)

func (all liveSpans) kernelNames() (names []string) {
	for _, s := range all {
		if s.Attributes.Text("gpu.activity.type") == "kernel" {
			names = append(names, s.Name)
		}
	}
	slices.Sort(names)
	return names
}

func TestCtlControlsARun(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	folder := t.TempDir()
	temporary, err := os.MkdirTemp(binaryFolder, "") //nolint:usetesting // The test's own may be too long for a socket.
	check(t, err)
	m.env = append(m.env, "TMPDIR="+temporary, "RANK=3", "WORLD_SIZE=8", "OTELGPU_DETAIL=off")
	ctl := func(args ...string) string { return succeed(t, m.otelgpu(append([]string{"ctl"}, args...)...)) }
	p := m.start(m.otelgpu("run", "--output", folder+"/spans", m.program))

	p.do(pushFor(1), "kernel first", "pop", "flush")
	wantMessages(t, ctl("pause"), "tracing     paused", "program  3 ", "the work of CUDA graphs has no owner")
	p.do(pushFor(2), "kernel paused", "pop", "flush")
	wantMessages(t, ctl("resume"), "tracing     on")
	wantMessages(t, ctl("detail", "summary", "--for", "1h"), "summary, for another")
	p.do(pushFor(3), "kernel folded", "pop", strings.TrimSuffix(pushFor(4), "1")+"0", "kernel unsampled", "pop", "flush")
	eventually(t, "the third operation", func() bool { return strings.Contains(ctl("status", "--json"), `"operations":3`) })
	ctl("snapshot", "--chrome", folder+"/chrome.json")
	ctl("snapshot", "--html", folder+"/page.html")
	wantMessages(t, ctl("snapshot", "--json", "-"), `"kernels"`, "unsampled", "OTELGPU_DETAIL")
	ctl("detail", "auto")
	ctl("pause", "--for", "10ms")
	eventually(t, "the end of the pause", func() bool { return !strings.Contains(ctl("status", "--json"), `"paused":true`) })
	p.do(pushFor(5), "kernel last", "pop")
	p.finish()

	spans := readLiveSpans(t, folder+"/spans")
	if names := spans.kernelNames(); !slices.Equal(names, []string{"first", "last"}) {
		t.Errorf("the kernels are %v", names)
	}
	if r := spans.named(t, "last").Resource; r.Int("gpu.rank") != 3 || r.Int("gpu.world_size") != 8 {
		t.Errorf("the resource is %v", r)
	}
	for _, file := range []string{"chrome.json", "page.html"} {
		text, err := os.ReadFile(filepath.Join(folder, file))
		check(t, err)
		wantMessages(t, string(text), "first", "folded", "unsampled")
	}
	out, _ := m.otelgpu("ctl", "status").CombinedOutput()
	wantMessages(t, string(out), "no otelgpu run of this user was found")
}

func TestProcessThatStartsDuringAPauseIsPaused(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket := m.socket()
	agent := m.startAgent(socket, "--snapshot-memory=0")
	ctl := func(args ...string) string {
		out, _ := m.otelgpu(append([]string{"ctl", "--socket", socket}, args...)...).CombinedOutput()
		return string(out)
	}
	ctl("pause")
	p := m.startProgram(socket)
	p.do("start")
	eventually(t, "the pause", func() bool { return strings.Count(ctl("status", "--json"), `"paused":true`) == 2 })
	if status := p.do("kernel paused", "resume"); status != -1 {
		t.Errorf("the program's own resume returned %d", status)
	}
	wantMessages(t, ctl("snapshot", "--html", filepath.Join(t.TempDir(), "page")), "snapshots are turned off")

	// The pause was the first agent's, and ends with it.
	agent.stop()
	agent = m.startAgent(socket)
	eventually(t, "the resume", func() bool { return strings.Contains(ctl("status"), "  tracing\n") })
	p.do("kernel traced")
	p.finish()
	if names := agent.stop().kernelNames(); !slices.Equal(names, []string{"traced"}) {
		t.Errorf("the kernels are %v", names)
	}
}

func TestRunListensWhereItIsTold(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	socket, ctl := m.socket(), m.otelgpu().Path
	wantMessages(t, succeed(t, m.otelgpu("run", "--socket", socket, ctl, "ctl", "status", "--socket", socket)), "No process is connected")
	m.env = append(m.env, "OTELGPU_SOCKET="+socket)
	wantMessages(t, succeed(t, m.otelgpu("run", ctl, "ctl", "status", "--socket", socket)), "No process is connected")

	// The variable may have been meant for an agent, which keeps its socket.
	m.startAgent(socket)
	wantMessages(t, succeed(t, m.otelgpu("run", m.program, "kernel k")), "is in use", "Top kernels")
}

func TestOnlyTheAgentsUserMayControlIt(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run a command as another user")
	}
	m := newMachine(t, cudasim.Config{})
	folder := folderForAnotherUser(t)
	socket := filepath.Join(folder, "socket")
	m.startAgent(socket, "--socket-mode=0666")
	out, _ := asAnotherUser(t, m.otelgpu("ctl", "--socket", socket, "pause"), folder).CombinedOutput()
	wantMessages(t, string(out), "only the agent's own user and root")
	wantMessages(t, succeed(t, m.otelgpu("ctl", "--socket", socket, "status")), "tracing     on")
}

func TestCtlIgnoresTheFolderOfAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can give a folder away")
	}
	m := newMachine(t, cudasim.Config{})
	temporary := folderForAnotherUser(t)
	planted := filepath.Join(temporary, "otelgpu-1")
	check(t, os.Mkdir(planted, 0o700))
	m.startAgent(filepath.Join(planted, "socket"))
	status := func() string {
		cmd := m.otelgpu("ctl", "status")
		cmd.Env = append(cmd.Env, "TMPDIR="+temporary)
		out, _ := cmd.CombinedOutput()
		return string(out)
	}
	wantMessages(t, status(), "tracing     on")
	check(t, os.Chown(planted, anotherUser, anotherUser))
	wantMessages(t, status(), "no otelgpu run of this user was found")
}

const anotherUser = 54321

func folderForAnotherUser(t *testing.T) string {
	folder, err := os.MkdirTemp("", "otelgpu-test-") //nolint:usetesting // Another user cannot enter a test's own folder.
	check(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(folder) })
	check(t, os.Chmod(folder, 0o755))
	return folder
}

// asAnotherUser changes a command to run from a copy under folder, which that user can read.
func asAnotherUser(t *testing.T, cmd *exec.Cmd, folder string) *exec.Cmd {
	bin := filepath.Join(folder, "bin")
	check(t, os.Mkdir(bin, 0o755))
	succeed(t, exec.Command("cp", cmd.Path, bin))
	cmd.Path, cmd.Dir = filepath.Join(bin, "otelgpu"), folder
	cmd.SysProcAttr.Credential = &syscall.Credential{Uid: anotherUser, Gid: anotherUser}
	return cmd
}

func TestDisabledSDKLeavesCUPTIOff(t *testing.T) {
	m := newMachine(t, cudasim.Config{})
	m.env = append(m.env, "OTEL_SDK_DISABLED=TRUE")
	p := m.start(m.otelgpu("run", m.program))
	if kinds := p.do("kernel k", "get enabled_kinds"); kinds != 0 {
		t.Errorf("the kinds %b are enabled", kinds)
	}
	p.finish()
	wantMessages(t, p.messages(), "OTEL_SDK_DISABLED")
}
