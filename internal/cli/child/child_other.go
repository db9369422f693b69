//go:build !linux

package child

import (
	"os"
	"syscall"
)

// Only Linux has anything to trace, so these do the least that compiles.

var forwarded []os.Signal

func fromKeyboard(os.Signal, int) bool { return false }
func die(syscall.Signal)               {}
