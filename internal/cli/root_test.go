package cli

import (
	"errors"
	"strings"
	"testing"

	"github.com/spf13/cobra"
	"go.opentelemetry.io/otel"
)

func TestHelpVersionAndCompletion(t *testing.T) {
	for command, want := range map[string]string{
		"":                            "otelgpu import trace.json",
		"--help":                      "Exit status",
		"import --help":               "--traceparent",
		"version":                     "otelgpu devel (go",
		"--version":                   "otelgpu devel (go",
		"completion bash":             "__start_otelgpu",
		"completion zsh":              "#compdef otelgpu",
		"__complete import --detail=": "auto\nall\nsummary\n",
	} {
		if got := execute(t, nil, strings.Fields(command)...).want(t, statusDone); !strings.Contains(got.stdout, want) {
			t.Errorf("%q printed no %q:\n%s", command, want, got.stdout)
		}
	}
}

func TestWrongUsage(t *testing.T) {
	t.Chdir(t.TempDir())
	writeFile(t, ".", "trace.json", smallTrace(t, 0))
	for command, message := range map[string]string{
		"inport":                                "Did you mean",
		"version 2":                             "unknown command",
		"completion tcsh":                       "tcsh",
		"import":                                "needs a file",
		"import --nope trace.json":              "unknown flag",
		"import --detail=most trace.json":       "none of auto, all and summary",
		"import --trace-limit=3 trace.json":     "at least 20",
		"import --traceparent=00-12 trace.json": "not of the form",

		"import --output= trace.json":             "--output needs a value",
		"import --endpoint=ftp://x trace.json":    "unknown scheme",
		"import --html=a --chrome=./a trace.json": "a file of their own",
		"import --chrome=./trace.json trace.json": "both a recording to import and a file to write",
		"import --output=- --chrome=- trace.json": "a file of their own",
	} {
		t.Run(command, func(t *testing.T) {
			execute(t, nil, strings.Fields(command)...).want(t, statusUsage, message, "--help")
		})
	}
}

func TestSDKProblemsAreToldOnce(t *testing.T) {
	var told strings.Builder
	cmd := new(cobra.Command)
	cmd.SetErr(&told)
	messages := newConsole(cmd)
	for range 2 {
		otel.Handle(errors.New("bad \x1b[31mvalue"))
	}
	if got := told.String(); strings.Count(got, "otelgpu: warning: bad ") != 1 || strings.Contains(got, "\x1b") {
		t.Errorf("got %q", got)
	}
	if got := messages.Warnings(); len(got) != 1 {
		t.Errorf("a report would get the warnings %q", got)
	}
}
