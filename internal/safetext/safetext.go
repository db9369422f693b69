// Package safetext makes text from users safe to print on a terminal.
//
// Kernel names, range names and file names come from outside. Printed as they
// are, they could move the cursor, retitle the window, forge a line or reverse
// the text around them.
package safetext

import (
	"fmt"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"golang.org/x/text/width"
)

const ellipsis = "…"

// Clean returns s as one line of printable text. Control characters, line
// breaks, invisible formatting such as bidirectional overrides, and bytes that
// are not UTF-8 are spelled out as Go escapes, so that the reader sees what was there.
func Clean(s string) string {
	if utf8.ValidString(s) && !strings.ContainsFunc(s, isUnsafe) {
		return s
	}
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		switch {
		case r == utf8.RuneError && size == 1:
			fmt.Fprintf(&b, `\x%02x`, s[0])
		case isUnsafe(r):
			quoted := strconv.QuoteRuneToASCII(r)
			b.WriteString(quoted[1 : len(quoted)-1])
		default:
			b.WriteString(s[:size])
		}
		s = s[size:]
	}
	return b.String()
}

func isUnsafe(r rune) bool { return !unicode.IsGraphic(r) }

// Lines is [Clean] for text whose line breaks are meant, such as an error message.
func Lines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = Clean(line)
	}
	return strings.Join(lines, "\n")
}

// Cut cleans s and, if it is then wider than columns, ends it early with an ellipsis.
func Cut(s string, columns int) string {
	s = Clean(s)
	if Width(s) <= columns {
		return s
	}
	if columns < 1 {
		return ""
	}
	room := columns - 1
	for i, r := range s {
		if room -= runeWidth(r); room < 0 {
			s = s[:i]
			break
		}
	}
	return s + ellipsis
}

// Fit is [Cut], padded with spaces to exactly columns.
func Fit(s string, columns int) string {
	s = Cut(s, columns)
	return s + strings.Repeat(" ", max(columns-Width(s), 0))
}

// Width returns how many columns a clean string takes.
func Width(s string) int {
	columns := 0
	for _, r := range s {
		columns += runeWidth(r)
	}
	return columns
}

func runeWidth(r rune) int {
	if r < utf8.RuneSelf {
		return 1
	}
	if unicode.In(r, unicode.Mn, unicode.Me) {
		return 0
	}
	if kind := width.LookupRune(r).Kind(); kind == width.EastAsianWide || kind == width.EastAsianFullwidth {
		return 2
	}
	return 1
}
