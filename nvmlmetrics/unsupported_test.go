//go:build !linux || !cgo

package nvmlmetrics

import (
	"errors"
	"strings"
	"testing"
)

func TestStartSaysHowToBuild(t *testing.T) {
	reporter, err := Start()
	if !errors.Is(err, ErrUnavailable) || !strings.Contains(err.Error(), "CGO_ENABLED=1") {
		t.Errorf("Start: %v", err)
	}
	if err := reporter.Shutdown(t.Context()); err != nil {
		t.Errorf("Shutdown: %v", err)
	}
}
