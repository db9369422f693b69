package report

import (
	"bufio"
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"encoding/json"
	"html"
	"io"
	"strings"
)

//go:embed page
var pageFiles embed.FS

// WriteHTML writes the timeline and the totals as one page that needs no network.
func (r *Report) WriteHTML(w io.Writer) error {
	if r.Timeline == nil {
		return errNoTimeline
	}
	data := r.pageData()
	style := readPageFiles("style.css")
	script := readPageFiles("format.js", "model.js", "layout.js", "view.js", "selection.js", "paint.js",
		"pointer.js", "keyboard.js", "details.js", "findings.js", "table.js", "tabs.js", "header.js", "address.js", "main.js")
	head, tail, _ := strings.Cut(readPageFiles("index.html"), "{{data}}")
	fill := strings.NewReplacer(
		"{{title}}", html.EscapeString(data.Title),
		"{{style}}", style, "{{styleHash}}", policyHash(style),
		"{{script}}", script, "{{scriptHash}}", policyHash(script),
	)

	out := bufio.NewWriter(w) // keeps its first error for Flush
	_, _ = fill.WriteString(out, head)
	// The encoder escapes <, > and &, so no name can end the element that holds the data.
	if err := json.NewEncoder(out).Encode(data); err != nil {
		return err
	}
	_, _ = fill.WriteString(out, tail)
	return out.Flush()
}

func readPageFiles(names ...string) string {
	var text strings.Builder
	for _, name := range names {
		content, err := pageFiles.ReadFile("page/" + name)
		if err != nil {
			panic(err) // embedded when the program was built
		}
		text.Write(content)
	}
	// A browser drops the carriage returns of a Windows checkout before it checks the hash.
	return strings.ReplaceAll(text.String(), "\r\n", "\n")
}

// policyHash lets the page's content security policy allow this text and no other.
func policyHash(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "sha256-" + base64.StdEncoding.EncodeToString(sum[:])
}
