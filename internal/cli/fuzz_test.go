package cli

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"
)

// The readers have fuzz tests of their own. This one takes what they accept through the mapper and each output.
func FuzzImport(f *testing.F) {
	const trace = `{"baseTimeNanoseconds":1700000000000000000,"traceEvents":[
{"ph":"X","cat":"user_annotation","name":"ProfilerStep#1","pid":1,"tid":1,"ts":0,"dur":90},
{"ph":"X","cat":"user_annotation","name":"r traceparent=00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01","pid":1,"tid":1,"ts":1,"dur":9},
{"ph":"X","cat":"cuda_runtime","name":"cudaGraphLaunch","pid":1,"tid":1,"ts":2,"dur":1,"args":{"correlation":1}},
{"ph":"X","cat":"cuda_runtime","name":"cudaMemcpy","pid":1,"tid":1,"ts":12,"dur":9,"args":{"correlation":2}},
{"ph":"X","cat":"kernel","name":"_Z1kPf","pid":0,"tid":7,"ts":5,"dur":9,"args":{"correlation":1,"device":0,"stream":7}},
{"ph":"X","cat":"gpu_memcpy","name":"Memcpy HtoD","pid":0,"tid":7,"ts":15,"dur":2,"args":{"correlation":2,"bytes":8}}]}`
	modes := [][]string{{}, {"--output"}, {"--detail=all", "--now", "--output"}, {"--chrome"}, {"--html"}}
	for mode := range modes {
		f.Add(trace, uint8(mode))
	}
	f.Fuzz(func(t *testing.T, text string, mode uint8) {
		path := filepath.Join(t.TempDir(), "output")
		args := append([]string{"import", "-"}, modes[int(mode)%len(modes)]...)
		destination := args[len(args)-1]
		if destination != "-" {
			args = append(args, path)
		}
		got := execute(t, strings.NewReader(text), args...)
		if got.status != 0 && (got.status != statusFailed || got.stderr == "") {
			t.Errorf("exit status %d, with %q", got.status, got.stderr)
		}
		if shown := got.stdout + got.stderr; !utf8.ValidString(shown) || strings.ContainsFunc(shown, isCommand) {
			t.Errorf("the terminal got %q", shown)
		}

		written, err := os.ReadFile(path)
		if destination != "-" && (err == nil) != (got.status == 0) {
			t.Errorf("exit status %d, and for the output, %v", got.status, err)
		}
		if destination == "--chrome" && err == nil && !json.Valid(written) {
			t.Errorf("the timeline is not JSON: %s", written)
		}
		for line := range strings.Lines(string(written)) {
			if destination == "--output" && !json.Valid([]byte(line)) {
				t.Errorf("the spans are not JSON: %s", line)
			}
		}
	})
}

func isCommand(r rune) bool { return r != '\n' && unicode.IsControl(r) }
