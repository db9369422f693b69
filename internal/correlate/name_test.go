package correlate

import (
	"testing"
	"unicode/utf8"

	"github.com/otelgpu/go-otelgpu/activity"
)

func FuzzKernelName(f *testing.F) {
	f.Add("_ZN2ns4gemmIfLi4EEEvPT_")
	f.Add("void (anonymous namespace)::f\xff<int>(int*)")
	f.Fuzz(func(t *testing.T, symbol string) {
		n := newNames().ofOp(&activity.Op{Name: symbol})
		if n.Text == "" || len(n.Text) > MaxShortNameBytes || len(n.Full) > MaxTextBytes || !utf8.ValidString(n.Text+" "+n.Full) {
			t.Errorf("got %q and %q", n.Text, n.Full)
		}
	})
}
