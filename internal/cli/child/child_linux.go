package child

import (
	"os"
	"runtime"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"
)

var forwarded = []os.Signal{unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGUSR1, unix.SIGUSR2, unix.SIGALRM}

// fromKeyboard reports whether the terminal has given the child this signal too. Go
// does not tell who sent one, so it goes by whether the terminal could have.
func fromKeyboard(sig os.Signal, child int) bool {
	if sig != unix.SIGINT && sig != unix.SIGQUIT {
		return false
	}
	tty, err := unix.Open("/dev/tty", unix.O_RDONLY|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return false
	}
	defer unix.Close(tty)
	foreground, err := unix.IoctlGetUint32(tty, unix.TIOCGPGRP)
	group, _ := unix.Getpgid(child)
	return err == nil && int(foreground) == unix.Getpgrp() && int(foreground) == group
}

func die(sig syscall.Signal) {
	// A core of this process would overwrite the child's.
	_ = unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0)
	// signal.Reset would leave Go's handler, which ignores some signals and prints
	// stacks for others. A struct sigaction of zeros is the default action.
	var action [4]uint64
	const sigsetSize = 8
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(sig), uintptr(unsafe.Pointer(&action)), 0, sigsetSize, 0, 0)
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	_ = unix.Tgkill(unix.Getpid(), unix.Gettid(), sig)
}
