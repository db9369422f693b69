package report

import (
	"math"
	"strings"

	"github.com/otelgpu/go-otelgpu/internal/analysis"
	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

// A style is the parameter of an ANSI colour sequence.
type style string

const (
	plain  style = ""
	bold   style = "1"
	faint  style = "2"
	red    style = "31"
	green  style = "32"
	yellow style = "33"
	cyan   style = "36"
)

const (
	indent    = "  "
	columnGap = 2
)

// A terminal lays out text. Whatever it is given, it writes no escape code but its own.
type terminal struct {
	strings.Builder
	width int
	color bool
}

// A piece is text in one style, and a cell is the pieces in one place of a table.
type (
	piece struct {
		text  string
		style style
	}
	cell []piece
)

func styled(s style, text string) cell { return cell{{text, s}} }

func cells(texts ...string) []cell {
	row := make([]cell, len(texts))
	for i, text := range texts {
		row[i] = styled(plain, text)
	}
	return row
}

func (c cell) width() int {
	width := 0
	for _, p := range c {
		width += safetext.Width(safetext.Clean(p.text))
	}
	return width
}

func (t *terminal) write(pieces ...piece) {
	for _, p := range pieces {
		text := safetext.Clean(p.text)
		if t.color && p.style != plain && text != "" {
			text = "\x1b[" + string(p.style) + "m" + text + "\x1b[0m"
		}
		t.WriteString(text)
	}
}

func (t *terminal) line(pieces ...piece) {
	t.write(pieces...)
	t.WriteByte('\n')
}

// paragraph wraps text, with lead before its first line and as much space before the others.
func (t *terminal) paragraph(s style, lead, text string) {
	room := t.width - safetext.Width(lead)
	line := ""
	for word := range strings.FieldsSeq(safetext.Clean(text)) {
		if line != "" && safetext.Width(line+" "+word) > room {
			t.line(piece{lead, plain}, piece{line, s})
			lead, line = strings.Repeat(" ", safetext.Width(lead)), ""
		}
		if line != "" {
			line += " "
		}
		line += word
	}
	t.line(piece{lead, plain}, piece{line, s})
}

// table writes a heading over a column of names, cut to fit, and further columns
// aligned to the right. While names have too little room, it leaves out the last column.
func (t *terminal) table(header []string, rows [][]cell) {
	widths := make([]int, len(header))
	for _, row := range append(rows[:len(rows):len(rows)], cells(header...)) {
		for i, c := range row {
			widths[i] = max(widths[i], c.width())
		}
	}
	const enoughForNames = 20
	room := t.width - len(indent)
	for _, width := range widths[1:] {
		room -= columnGap + width
	}
	for room < min(widths[0], enoughForNames) && len(widths) > 2 {
		room += columnGap + widths[len(widths)-1]
		widths = widths[:len(widths)-1]
	}

	t.line()
	t.write(piece{safetext.Fit(header[0], len(indent)+room), bold})
	for i, width := range widths[1:] {
		t.alignRight(styled(faint, header[i+1]), width)
	}
	t.line()
	names := fitNames(rows, room)
	for n, row := range rows {
		t.write(piece{indent, plain})
		t.write(names[n]...)
		t.WriteString(strings.Repeat(" ", room-names[n].width()))
		for i, width := range widths[1:] {
			t.alignRight(row[i+1], width)
		}
		t.line()
	}
}

func (t *terminal) alignRight(c cell, width int) {
	t.WriteString(strings.Repeat(" ", columnGap+width-c.width()))
	t.write(c...)
}

// String returns the text with no spaces at the ends of lines.
func (t *terminal) String() string {
	var b strings.Builder
	for line := range strings.Lines(t.Builder.String()) {
		b.WriteString(strings.TrimRight(line, " \n") + "\n")
	}
	return b.String()
}

// shareBar draws a fraction of width columns, to an eighth of a column.
func shareBar(share float64, width int) cell {
	eighths := int(math.Round(min(max(share, 0), 1) * float64(8*width)))
	bar := strings.Repeat("█", eighths/8)
	if eighths%8 > 0 {
		bar += string([]rune("▏▎▍▌▋▊▉")[eighths%8-1])
	}
	return styled(cyan, safetext.Fit(bar, width))
}

// The fills of a split differ in shape, so that they read without colour.
const busyFill, blockedFill, idleFill = "█", "▒", "·"

func splitBar(s analysis.Split, width int) cell {
	columns := func(part int64) int { return int(math.Round(fraction(part, s.Total()) * float64(width))) }
	busy, notIdle := columns(s.Busy), columns(s.Busy+s.Blocked)
	return cell{
		{strings.Repeat(busyFill, busy), green},
		{strings.Repeat(blockedFill, notIdle-busy), yellow},
		{strings.Repeat(idleFill, width-notIdle), faint},
	}
}
