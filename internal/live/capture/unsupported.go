//go:build !(cgo && linux && (amd64 || arm64))

package capture

import (
	"errors"
	"os"
	"runtime"
)

const otherTool = false

var errUnsupported = func() error {
	if runtime.GOOS == "linux" && (runtime.GOARCH == "amd64" || runtime.GOARCH == "arm64") {
		return errors.New("this program was built without cgo; build it with CGO_ENABLED=1 and a C compiler, or start it with otelgpu run")
	}
	return errors.New("live capture needs Linux on amd64 or arm64; elsewhere, record with Nsight Systems or the PyTorch profiler and use otelgpu import")
}()

// Candidates returns the libraries that Open would try, which here is none.
func Candidates(string) []Candidate { return nil }

func load(string) (Info, error)      { return Info{}, errUnsupported }
func start(bool) error               { return errUnsupported }
func pause() error                   { return errUnsupported }
func resume() error                  { return errUnsupported }
func stop() error                    { return errUnsupported }
func collect(bool) error             { return errUnsupported }
func next() []byte                   { return nil }
func backlogSignal() *os.File        { return nil }
func pushScope(string, []byte) Scope { return 0 }
func popScope(Scope)                 {}
