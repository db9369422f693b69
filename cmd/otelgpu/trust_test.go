//go:build linux

package main

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/cudasim"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
)

func TestLibrarySendsOnlyToAListenerThatItTrusts(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can start an agent as another user")
	}
	for name, c := range map[string]struct {
		mode                os.FileMode
		owner, libraryOwner int
		libraryInside       bool
		variable            string
		trusted             bool
	}{
		"a temporary folder":                   {mode: 0o777 | os.ModeSticky},
		"a temporary folder with the library":  {mode: 0o777 | os.ModeSticky, libraryInside: true},
		"a folder that is open by mistake":     {mode: 0o777},
		"a volume with the library":            {mode: 0o777, libraryInside: true, trusted: true},
		"the service's own folder":             {mode: 0o755, owner: anotherUser, trusted: true},
		"a library that the agent's user owns": {mode: 0o777 | os.ModeSticky, libraryOwner: anotherUser, trusted: true},
		"a user who is named":                  {mode: 0o777 | os.ModeSticky, variable: fmt.Sprint("OTELGPU_AGENT_UID=", anotherUser), trusted: true},
	} {
		t.Run(name, func(t *testing.T) {
			m := newMachine(t, cudasim.Config{})
			root := folderForAnotherUser(t)
			folder, library := filepath.Join(root, "folder"), filepath.Join(root, injection.FileName)
			if c.libraryInside {
				library = filepath.Join(folder, injection.FileName)
			}
			check(t, os.Mkdir(folder, 0))
			check(t, os.Chmod(folder, c.mode))
			check(t, os.Chown(folder, c.owner, 0))
			succeed(t, m.otelgpu("library", library))
			check(t, os.Chown(library, c.libraryOwner, 0))

			socket := filepath.Join(folder, "socket")
			agent := m.start(asAnotherUser(t, m.otelgpu("agent", "--socket", socket, "--socket-mode=0666"), root))
			agent.await("listening at")

			program := exec.Command(m.program, "kernel k")
			program.Env = slices.Concat(m.env, injection.Environment(library, socket), strings.Fields(c.variable))
			messages := succeed(t, program)
			agent.signal(syscall.SIGTERM)
			agent.wantEnd("exit status 0")
			if c.trusted {
				wantMessages(t, agent.messages(), "after 1 GPU operation")
			} else {
				wantMessages(t, agent.messages(), "no process was traced")
				wantMessages(t, messages, "any local user could have", fmt.Sprint("OTELGPU_AGENT_UID=", anotherUser))
			}
		})
	}
}
