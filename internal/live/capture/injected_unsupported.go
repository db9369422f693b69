//go:build !(cgo && linux && (amd64 || arm64))

package capture

import "time"

// FlushInjected does nothing in this build, which cannot call into a C library.
func FlushInjected(time.Duration) error { return nil }

// SetInjectedPaused has no library to pause.
func SetInjectedPaused(bool, time.Duration) error { return errUnsupported }
