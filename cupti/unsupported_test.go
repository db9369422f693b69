//go:build !(cgo && linux && (amd64 || arm64))

package cupti_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/cupti"
)

func TestOpenSaysWhatToUseInstead(t *testing.T) {
	if _, err := cupti.Open(); !errors.Is(err, cupti.ErrUnavailable) || !strings.Contains(err.Error(), "otelgpu") {
		t.Errorf("Open returned %v", err)
	}
}
