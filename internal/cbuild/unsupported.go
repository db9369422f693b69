//go:build !linux

package cbuild

import (
	"context"
	"errors"
)

var errNeedsLinux = errors.New("otelgpu's C libraries need Linux")

func checkPath(string) error { return errNeedsLinux }

// CheckBeside always fails, since only Linux can load the libraries.
func CheckBeside(_, _ string) error { return errNeedsLinux }

func tryLock(context.Context, string) (unlock func()) { return func() {} }
