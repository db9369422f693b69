package cli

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

// A console writes messages, and on a terminal keeps a progress bar below them.
// It is safe for concurrent use.
type console struct {
	mu       sync.Mutex
	out      io.Writer
	width    int // zero if out is no terminal
	nextDraw time.Time
	barShown bool
}

func newConsole(out io.Writer) *console {
	return &console{out: out, width: terminalWidth(out), nextDraw: time.Now().Add(progressDelay)}
}

// terminalWidth returns zero for anything but a terminal.
func terminalWidth(out io.Writer) int {
	file, ok := out.(*os.File)
	if !ok || !term.IsTerminal(int(file.Fd())) || os.Getenv("TERM") == "dumb" {
		return 0
	}
	if width, _, err := term.GetSize(int(file.Fd())); err == nil && width > 0 {
		return width
	}
	return 80
}

// printf writes one line, with any control characters in it spelled out.
func (c *console) printf(format string, args ...any) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseBar()
	fmt.Fprintln(c.out, "otelgpu:", safetext.Clean(fmt.Sprintf(format, args...)))
}

// progress shows that the part done, from 0 to 1, of some work is behind us.
func (c *console) progress(label string, done float64) {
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

// endProgress takes the bar away.
func (c *console) endProgress() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.eraseBar()
}

func (c *console) eraseBar() {
	if c.barShown {
		fmt.Fprint(c.out, "\r", strings.Repeat(" ", c.width-1), "\r")
		c.barShown = false
	}
}

// plural returns "1 file" or "2 files".
func plural[N int | uint64](n N, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
