package main

import (
	"bytes"
	"os"
	"path/filepath"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/recording"
)

func TestSamplesAreCurrentAndClean(t *testing.T) {
	for name, r := range samples {
		committed, err := os.ReadFile(filepath.Join("..", "..", "..", "testdata", name))
		if err != nil || !bytes.Equal(committed, r.trace()) {
			t.Errorf("testdata/%s is out of date (%v): run go run ./internal/cmd/samples testdata", name, err)
		}
		rec, err := recording.Read(t.Context(), bytes.NewReader(r.trace()), nil)
		if err != nil {
			t.Fatal(err)
		}
		perStep := 1 + 5*layers
		if r.ranks > 1 {
			perStep++
		}
		if got := rec.Processes[0].Operations(); got != steps*perStep || rec.Warnings != nil {
			t.Errorf("%s has %d operations, and the warnings %q", name, got, rec.Warnings)
		}
	}
}
