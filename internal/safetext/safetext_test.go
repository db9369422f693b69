package safetext_test

import (
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

func TestClean(t *testing.T) {
	for in, want := range map[string]string{
		"gemm<float, 2>":        "gemm<float, 2>",
		"注意 é \ufffd":           "注意 é \ufffd",
		"\x1b[2Jwiped":          `\x1b[2Jwiped`,
		"\x1b]0;title\a":        `\x1b]0;title\a`,
		"a\r\nb\tc\x7f\x00":     `a\r\nb\tc\x7f\x00`,
		"\u009b31m":             `\u009b31m`,
		"\x9b31m":               `\x9b31m`,
		"abc\u202edef\u2066":    `abc\u202edef\u2066`,
		"a\u200bb\u2028c\ufeff": `a\u200bb\u2028c\ufeff`,
	} {
		if got := safetext.Clean(in); got != want {
			t.Errorf("Clean(%q) = %q, want %q", in, got, want)
		}
	}
}

func TestLinesKeepsLineBreaksAlone(t *testing.T) {
	if got, want := safetext.Lines("a\x1b\nb\r\n"), "a\\x1b\nb\\r\n"; got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFit(t *testing.T) {
	for _, c := range []struct {
		in      string
		columns int
		want    string
	}{
		{"abc", 5, "abc  "},
		{"abcde", 5, "abcde"},
		{"abcdef", 5, "abcd…"},
		{"注意力機構", 6, "注意… "},
		{"e\u0301e\u0301", 2, "e\u0301e\u0301"},
		{"\x1b[31m", 6, `\x1b[…`},
		{"abc", 1, "…"},
		{"abc", 0, ""},
		{"", -1, ""},
	} {
		if got := safetext.Fit(c.in, c.columns); got != c.want {
			t.Errorf("Fit(%q, %d) = %q, want %q", c.in, c.columns, got, c.want)
		}
	}
}

func FuzzFit(f *testing.F) {
	f.Add("\x1b[2J注意\u202e\xff", uint8(9))
	f.Fuzz(func(t *testing.T, s string, columns uint8) {
		got := safetext.Fit(s, int(columns))
		acts := func(r rune) bool { return unicode.In(r, unicode.C, unicode.Zl, unicode.Zp) }
		if !utf8.ValidString(got) || strings.ContainsFunc(got, acts) {
			t.Errorf("%q is not safe", got)
		}
		if safetext.Width(got) != int(columns) {
			t.Errorf("%q is not %d columns wide", got, columns)
		}
	})
}
