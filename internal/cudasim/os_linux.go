package cudasim

import (
	"fmt"
	"os/exec"
	"syscall"

	"github.com/ebitengine/purego"
)

// bind points each function variable at the C function of its name.
func bind(library string, functions map[string]any) error {
	handle, err := purego.Dlopen(library, purego.RTLD_NOW)
	if err != nil {
		return fmt.Errorf("cudasim: this process is not running on the simulator: %w", err)
	}
	for name, variable := range functions {
		purego.RegisterLibFunc(variable, handle, name)
	}
	return nil
}

func callback(f any) uintptr { return purego.NewCallback(f) }

// dieWithParent keeps a hung child from outliving a test that timed out.
func dieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
