package cli

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/live/agent"
	"github.com/otelgpu/go-otelgpu/internal/live/injection"
)

// A private socket lies in a new temporary folder that only this user can enter.
const privateFolderPrefix, privateSocketName = "otelgpu-", "socket"

func privateSocketParent() string {
	parent, err := filepath.Abs(os.TempDir())
	if err != nil || len(filepath.Join(parent, privateFolderPrefix+"4294967295", privateSocketName)) > agent.MaxSocketPath {
		return "/tmp"
	}
	return parent
}

func makePrivateFolder() (string, error) {
	folder, err := os.MkdirTemp(privateSocketParent(), privateFolderPrefix)
	if err != nil {
		return "", fmt.Errorf("there is nowhere to put a socket (%w); set TMPDIR to a writable folder", err)
	}
	return folder, nil
}

// listenForRun listens at the path of the flag, else at that of the variable, else in the private folder.
// The variable may have been meant for an agent, so a failure there is only a warning.
func listenForRun(flag, private string, messages *console.Console) (*net.UnixListener, error) {
	if flag != "" {
		return agent.Listen(flag, ownerOnly)
	}
	if path := os.Getenv(injection.SocketVariable); path != "" {
		listener, err := agent.Listen(path, ownerOnly)
		if err == nil {
			return listener, nil
		}
		messages.Warnf("this run uses a private socket in place of %s: %v", injection.SocketVariable, err)
	}
	return agent.Listen(filepath.Join(private, privateSocketName), ownerOnly)
}

// findOnlyRun looks in this user's private folders. Anyone could make a folder with such a name.
func findOnlyRun() (string, error) {
	sockets, _ := filepath.Glob(filepath.Join(privateSocketParent(), privateFolderPrefix+"*", privateSocketName))
	sockets = slices.DeleteFunc(sockets, func(path string) bool { return !agent.IsOurs(filepath.Dir(path)) || !isListening(path) })
	switch len(sockets) {
	case 0:
		return "", fmt.Errorf("no otelgpu run of this user was found; name a socket with --socket or %s", injection.SocketVariable)
	case 1:
		return sockets[0], nil
	}
	return "", usagef("several otelgpu runs were found; choose one with --socket: %s", strings.Join(sockets, ", "))
}

func isListening(path string) bool {
	conn, err := net.Dial("unix", path)
	if err == nil {
		_ = conn.Close()
	}
	return err == nil
}
