package cli

import (
	"encoding/json"
	"path/filepath"
	"strings"
	"testing"
)

func TestEveryWarningReachesThePage(t *testing.T) {
	t.Setenv("OTELGPU_DETAIL", "off")
	folder, page := t.TempDir(), filepath.Join(t.TempDir(), "page.html")
	whole := smallTrace(t, 0)
	writeFile(t, folder, "a.json", whole)
	writeFile(t, folder, "copy.json", whole)
	writeFile(t, folder, "cut.json", smallTrace(t, 1)[:len(whole)*2/3])
	writeFile(t, folder, "config.json", []byte(`{"lr": 0.1}`))
	writeFile(t, folder, "rank2.pt.trace.json", make([]byte, 4096))
	got := execute(t, nil, "import", "--html", page, folder).want(t, statusFailed)

	warnings, _, _ := strings.Cut(got.stderr, "otelgpu: a timeline of")
	if n := strings.Count(warnings, "\n"); n < 5 {
		t.Errorf("got %d warnings, want one of the variable and of each file but the first:\n%s", n, warnings)
	}
	html := readFile(t, page)
	for line := range strings.Lines(warnings) {
		warning := strings.TrimPrefix(strings.TrimPrefix(strings.TrimSpace(line), "otelgpu: "), "warning: ")
		if quoted, _ := json.Marshal(warning); !strings.Contains(html, string(quoted)) {
			t.Errorf("the page lacks %s", quoted)
		}
	}
}
