// Package console prints the messages of otelgpu's commands.
package console

import (
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/otelgpu/go-otelgpu/internal/safetext"
)

const (
	progressDelay    = 500 * time.Millisecond // quick work shows no bar
	progressInterval = 100 * time.Millisecond
	progressCells    = 24

	maxWarnings = 100 // that are kept, since an agent may run for months
)

// A Console writes messages, and on a terminal keeps a progress bar below them.
// It is safe for concurrent use.
type Console struct {
	mu       sync.Mutex
	out      io.Writer
	width    int // zero if out is no terminal
	nextDraw time.Time
	barShown bool

	warnings []string
	notKept  uint64 // warnings for which there was no room
}

// New returns a console that writes to out.
func New(out io.Writer) *Console {
	return &Console{out: out, width: TerminalWidth(out), nextDraw: time.Now().Add(progressDelay)}
}

// TerminalWidth returns zero for anything but a terminal.
func TerminalWidth(out io.Writer) int {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// Printf writes one line, with any control characters in it spelled out.
func (c *Console) Printf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseBar()
	fmt.Fprintln(c.out, "otelgpu:", safetext.Clean(fmt.Sprintf(format, args...)))
}

// Warnf writes a line that begins with "warning:", and keeps the rest of it for Warnings.
func (c *Console) Warnf(format string, args ...any) {
	c.Printf("warning: %s", c.keep(fmt.Sprintf(format, args...)))
}

// Notef is Warnf for a line that needs no prefix, such as one that names a skipped file.
func (c *Console) Notef(format string, args ...any) {
	c.Printf("%s", c.keep(fmt.Sprintf(format, args...)))
}

func (c *Console) keep(warning string) string {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case slices.Contains(c.warnings, warning):
	case len(c.warnings) < maxWarnings:
		c.warnings = append(c.warnings, warning)
	default:
		c.notKept++
	}
	return warning
}

// Warnings returns the distinct messages of Warnf and Notef so far, for a report to repeat.
// Their control characters are as they were given.
func (c *Console) Warnings() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	warnings := slices.Clone(c.warnings)
	if c.notKept > 0 {
		warnings = append(warnings, "the terminal got "+Plural(c.notKept, "more warning"))
	}
	return warnings
}

// Progress shows that the part done, from 0 to 1, of some work is behind us.
func (c *Console) Progress(label string, done float64) {
	if c.width == 0 {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	now := time.Now()
	if now.Before(c.nextDraw) {
		return
	}
	c.nextDraw, c.barShown = now.Add(progressInterval), true
	full := int(done * progressCells)
	bar := fmt.Sprintf("[%s%s] %3.0f%% %s", strings.Repeat("#", full), strings.Repeat("-", progressCells-full), 100*done, label)
	fmt.Fprint(c.out, "\r", safetext.Fit(bar, c.width-1))
}

// EndProgress takes the bar away.
func (c *Console) EndProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseBar()
}

func (c *Console) eraseBar() {
	if c.barShown {
		fmt.Fprint(c.out, "\r", strings.Repeat(" ", c.width-1), "\r")
		c.barShown = false
	}
}

// Plural returns "1 file" or "2 files".
func Plural[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
