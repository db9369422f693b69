// Package console prints the messages of otelgpu's commands.
package console

import (
	"fmt"
	"io"
	"os"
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
)

// A Console writes messages, and on a terminal keeps a progress bar below them.
// It is safe for concurrent use.
type Console struct {
	mu       sync.Mutex
	out      io.Writer
	width    int // zero if out is no terminal
	nextDraw time.Time
	barShown bool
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
