package cbuild

import (
	"context"
	"errors"
	"os"
	"syscall"
	"time"
)

// maxLockWait is finite because any user who can read a folder can lock it.
const maxLockWait = 30 * time.Second

// tryLock waits a while for other processes that have locked dir, and locks it if it can.
func tryLock(ctx context.Context, dir string) (unlock func()) {
	f, err := os.Open(dir)
	if err != nil {
		return func() {}
	}
	ctx, cancel := context.WithTimeout(ctx, maxLockWait)
	defer cancel()
	for ctx.Err() == nil && errors.Is(syscall.Flock(int(f.Fd()), syscall.LOCK_EX|syscall.LOCK_NB), syscall.EWOULDBLOCK) {
		time.Sleep(50 * time.Millisecond)
	}
	return func() { f.Close() }
}
