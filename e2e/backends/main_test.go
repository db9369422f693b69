package backends

import (
	"os"
	"testing"

	"github.com/otelgpu/go-otelgpu/e2e/backends/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

// modelPaths lists the spans of one pass through the examples' model.
func modelPaths(parent string) []string {
	var paths []string
	for _, path := range []string{
		"gpu summary", "Memcpy HtoD", "Memcpy DtoH",
		"embed", "embed > linear", "embed > relu",
		"mix", "mix > linear", "mix > relu",
		"score", "score > linear", "score > softmax",
	} {
		paths = append(paths, parent+" > "+path)
	}
	return paths
}

const forward = "classify > POST > POST /infer > forward"

// wholeRequest checks a trace of examples/inference.
var wholeRequest = harness.HasPaths(append(modelPaths(forward),
	"classify", "classify > POST", "classify > POST > POST /infer", forward)...)

func readFile(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return text
}
