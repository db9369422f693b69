package spanmap

import (
	"testing"
	"unicode/utf8"

	"github.com/otelgpu/go-otelgpu/activity"
)

func FuzzKernelLabel(f *testing.F) {
	f.Add("_ZN2ns4gemmIfLi4EEEvPT_")
	f.Add("void (anonymous namespace)::f\xff<int>(int*)")
	f.Fuzz(func(t *testing.T, symbol string) {
		labels := newLabels()
		l := labels.ofOp(&activity.Op{Name: symbol})
		if l.name == "" || len(l.name) > maxShortNameBytes || len(l.detail) > maxTextBytes || !utf8.ValidString(l.name+" "+l.detail) {
			t.Errorf("got %q and %q", l.name, l.detail)
		}
	})
}
