package console

import (
	"slices"
	"strings"
	"testing"
	"time"
)

func TestProgressBarStaysBelowMessages(t *testing.T) {
	var out strings.Builder
	c := &Console{out: &out, width: 41}
	c.Progress("a\x1b[2J.json", 0.5)
	c.nextDraw = time.Now().Add(time.Hour)
	c.Progress("too soon", 0.6)
	c.Printf("warning: %s", "x\ny")
	c.EndProgress()
	want := "\r[############------------]  50% a\\x1b[2…" + "\r" + strings.Repeat(" ", 40) + "\r" + "otelgpu: warning: x\\ny\n"
	if out.String() != want {
		t.Errorf("got  %q\nwant %q", out.String(), want)
	}

	out.Reset()
	(&Console{out: &out}).Progress("not a terminal", 0.5)
	if out.Len() > 0 {
		t.Errorf("a pipe got %q", out.String())
	}
}

func TestWarningsAreKeptOnceAndBounded(t *testing.T) {
	var out strings.Builder
	c := New(&out)
	c.Printf("no warning")
	c.Warnf("a%d", 1)
	c.Warnf("a1")
	c.Notef("b")
	if want := "otelgpu: no warning\notelgpu: warning: a1\notelgpu: warning: a1\notelgpu: b\n"; out.String() != want {
		t.Errorf("got  %q\nwant %q", out.String(), want)
	}
	if got := c.Warnings(); !slices.Equal(got, []string{"a1", "b"}) {
		t.Errorf("kept %q", got)
	}
	for n := range maxWarnings {
		c.Warnf("%d", n)
	}
	if got := c.Warnings()[maxWarnings:]; !slices.Equal(got, []string{"the terminal got 2 more warnings"}) {
		t.Errorf("the list ends with %q", got)
	}
}
