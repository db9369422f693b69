//go:build !(cgo && linux && (amd64 || arm64))

package doctor

import (
	"os"
	"testing"
)

func TestABuildThatCannotCaptureSaysWhatItCannotCheck(t *testing.T) {
	r := examine(t, os.Environ(), arguments{SelfTest: true})
	wantFailed(t, r, checkBuild)
	want(t, r, checkBuild, Failed, "cannot check", checkDriver, checkLibrary)
	want(t, r, checkEndpoint, OK)
	want(t, r, checkSelfTest, Skipped)
}
