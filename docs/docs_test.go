// Package docs_test holds the manual to the code.
package docs_test

import (
	"flag"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/otelgpu/go-otelgpu/internal/schema/anomaly"
)

var update = flag.Bool("update", false, "rewrite the table of reasons")

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

// files returns the text of the project's files whose paths match, by path.
func files(t *testing.T, pattern string) map[string]string {
	t.Helper()
	wanted, found := regexp.MustCompile(pattern), map[string]string{}
	err := filepath.WalkDir("..", func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "testdata", "dist", "node_modules"}, entry.Name()):
			return fs.SkipDir
		case wanted.MatchString(filepath.ToSlash(path)):
			found[path] = read(t, path)
		}
		return nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return found
}

// product returns the source that matches, less its tests.
func product(t *testing.T, pattern string) string {
	var all strings.Builder
	for path, text := range files(t, pattern) {
		if !strings.HasSuffix(path, "_test.go") && !strings.Contains(path, "testenv") {
			all.WriteString(text)
		}
	}
	return all.String()
}

// matches returns the first group of each match, sorted and without repeats.
func matches(pattern, text string) (found []string) {
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	slices.Sort(found)
	return slices.Compact(found)
}

func TestReferenceListsWhatTheCodeHas(t *testing.T) {
	reference := strings.ReplaceAll(read(t, "reference.md"), ".KEY`", ".`") // The code has the prefix alone.
	const name = `((?:gpu|hw|thread|process|otelgpu)\.[a-z_.]+)`
	for what, c := range map[string]struct{ code, page []string }{
		"attribute or metric": {matches(`"`+name+`"`, read(t, "../internal/schema/attr/attr.go")), matches("`"+name+"`", reference)},
		"option": {
			matches(`func (\w+)\(.*\) (?:Scope)?Option \{`, strings.ReplaceAll(product(t, `^\.\./otelgpu/.*\.go$`), "func mapping", "")),
			matches("(?m)^\\| `([A-Z][a-z]\\w+)` \\|", reference),
		},
		"variable": {matches(`"(OTELGPU_[A-Z_]+)"`, product(t, `^\.\./(internal|otelgpu|cupti|nvtx)/.*\.(go|c|h)$`)), matches("`(OTELGPU_[A-Z_]+)`", reference)},
	} {
		for _, item := range c.code {
			if !slices.Contains(c.page, item) {
				t.Errorf("reference.md lacks the %s %s", what, item)
			}
		}
		for _, item := range c.page {
			if !slices.Contains(c.code, item) {
				t.Errorf("reference.md has the %s %s, which the code does not", what, item)
			}
		}
	}
}

func TestEveryNameAndReasonIsUsed(t *testing.T) {
	source := product(t, `\.go$`)
	for pkg, names := range map[string][]string{
		"attr":    matches(`(?m)^\t(\w+) .*= "`, read(t, "../internal/schema/attr/attr.go")),
		"anomaly": matches(`(\w+) = define\(`, source),
	} {
		used := matches(`\b`+pkg+`\.(\w+)`, source)
		for _, name := range names {
			if !slices.Contains(used, name) {
				t.Errorf("nothing uses %s.%s", pkg, name)
			}
		}
	}
}

func TestTroubleshootingListsEveryReason(t *testing.T) {
	var table strings.Builder
	table.WriteString("| Reason | Counts | Cause | Remedy |\n|---|---|---|---|\n")
	escape := strings.NewReplacer("<", "&lt;", "|", `\|`).Replace
	for _, row := range anomaly.Rows() {
		fmt.Fprintf(&table, "| `%s` | %s | %s | %s |\n", row.Reason, row.Unit, escape(row.Cause), escape(row.Remedy))
	}
	page := read(t, "troubleshooting.md")
	parts := regexp.MustCompile(`(?s)^(.*<!-- reasons[^\n]*\n).*(<!-- end -->.*)$`).FindStringSubmatch(page)
	if parts == nil {
		t.Fatal("troubleshooting.md has lost the comments around its table")
	}
	want := parts[1] + table.String() + parts[2]
	if *update {
		if err := os.WriteFile("troubleshooting.md", []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
	} else if page != want {
		t.Error("the table in troubleshooting.md is out of date: run go test ./docs -update")
	}
}

func TestLinksLeadSomewhere(t *testing.T) {
	code := regexp.MustCompile("(?s)```.*?```")
	for path, text := range files(t, `\.md$`) {
		for _, link := range matches(`\]\(([^):\s]+)\)`, code.ReplaceAllString(text, "")) {
			file, anchor, _ := strings.Cut(link, "#")
			target := path
			if file != "" {
				target = filepath.Join(filepath.Dir(path), file)
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s links to %s, which is not there", path, link)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s links to %s, which has no such heading", path, link)
			}
		}
	}
}

func anchors(page string) (found []string) {
	for _, heading := range matches(`(?m)^#+ (.*)$`, page) {
		words := regexp.MustCompile(`[^a-z0-9 _-]`).ReplaceAllString(strings.ToLower(heading), "")
		found = append(found, strings.ReplaceAll(words, " ", "-"))
	}
	return found
}
