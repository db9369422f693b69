//go:build !linux

package cudasim

import (
	"errors"
	"os/exec"
)

func bind(string, map[string]any) error {
	return errors.New("cudasim: the simulator runs only on Linux")
}

func callback(any) uintptr { return 0 }

func dieWithParent(*exec.Cmd) {}
