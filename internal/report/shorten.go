package report

import (
	"slices"
	"strconv"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// fitNames cuts the first cell of each row to a width, and keeps different rows different.
func fitNames(rows [][]cell, columns int) []cell {
	fitted := make([]cell, len(rows))
	alike := map[string][]int{} // the rows by their text, once cut
	for i, row := range rows {
		fitted[i] = fit(row[0], columns, shorten)
		alike[fitted[i].text()] = append(alike[fitted[i].text()], i)
	}
	for _, group := range alike {
		var names []string
		for _, i := range group {
			if len(rows[i][0]) > 0 && !slices.Contains(names, rows[i][0][0].text) {
				names = append(names, rows[i][0][0].text)
			}
		}
		if len(names) < 2 {
			continue
		}
		for _, i := range group {
			fitted[i] = fit(rows[i][0], columns, func(name string, columns int) string { return shortenAmong(names, name, columns) })
		}
	}
	return fitted
}

func (c cell) text() string {
	var text strings.Builder
	for _, p := range c {
		text.WriteString(p.text)
	}
	return text.String()
}

// fit cuts a name, which is a cell's first piece, with the given function. The pieces
// after it say whose it is, so a long name leaves them up to half of the room.
func fit(c cell, columns int, cutName func(string, int) string) cell {
	c = slices.Clone(c)
	for i := range c {
		if i == 0 {
			c[0].text = cutName(c[0].text, columns-min(c[1:].width(), columns/2))
		} else {
			c[i].text = shorten(c[i].text, columns)
		}
		columns -= safetext.Width(c[i].text)
	}
	return c
}

// shorten gives up a name's namespaces before its end, which says more.
func shorten(name string, columns int) string {
	name = safetext.Clean(name)
	for rest, found := name, true; found && safetext.Width(name) > columns; {
		if _, rest, found = strings.Cut(rest, "::"); found {
			name = "…::" + rest
		}
	}
	return safetext.Cut(name, columns)
}

// shortenAmong cuts one of several names that shorten would make the same. It shows where
// they begin to differ, and if even that is not enough, which of them this is.
func shortenAmong(names []string, name string, columns int) string {
	common := len(name)
	for _, other := range names {
		for common > len(other) || other[:common] != name[:common] {
			common--
		}
	}
	// The whole word says more than the letters that differ, unless it is too long to show.
	start := strings.LastIndexAny(name[:common], "_:( ") + 1
	if common-start > columns/4 {
		start = len(strings.ToValidUTF8(name[:common], ""))
	}
	cut := func(name string, columns int) string {
		tail := safetext.Cut(name[start:], columns-columns/3)
		if start == 0 {
			return tail
		}
		return safetext.Cut(name[:start]+"…", columns-safetext.Width(tail)) + tail
	}
	if slices.ContainsFunc(names, func(other string) bool { return other != name && cut(other, columns) == cut(name, columns) }) {
		number := safetext.Cut(" #"+strconv.Itoa(slices.Index(names, name)+1), columns)
		return cut(name, columns-safetext.Width(number)) + number
	}
	return cut(name, columns)
}
