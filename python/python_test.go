package python

import (
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/testutil/testenv"
)

func TestPythonUnitTests(t *testing.T) {
	cmd := exec.Command(filepath.Join(testenv.Fetched(t, "python"), "bin", "python"), "-B", "-m", "unittest", "discover", "tests")
	if out, err := cmd.CombinedOutput(); err != nil || strings.Contains(string(out), "Ran 0 tests") {
		t.Errorf("%v\n%s", err, out)
	}
}

// The patterns name each folder, since a whole tree would include Python's caches.
func TestEverySourceIsEmbedded(t *testing.T) {
	err := fs.WalkDir(os.DirFS("."), "otelgpu", func(name string, _ fs.DirEntry, err error) error {
		if err == nil && filepath.Ext(name) == ".py" {
			_, err = Files.ReadFile(name)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
