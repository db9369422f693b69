package cli

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/otelgpu/go-otelgpu/internal/atomicfile"
	"github.com/otelgpu/go-otelgpu/internal/console"
	"github.com/otelgpu/go-otelgpu/internal/envvar"
	"github.com/otelgpu/go-otelgpu/python"
)

const (
	// pythonFolder is the name of the folder that goes on PYTHONPATH.
	pythonFolder = "otelgpu-python"
	// entryPoint is the package's name both as a vLLM plug-in and as an OpenTelemetry context.
	entryPoint = "otelgpu"

	vllmVariable    = "OTELGPU_VLLM"
	contextVariable = "OTEL_PYTHON_CONTEXT"
)

// pythonFlags say what run does for the Python programs under it.
type pythonFlags struct {
	vllm, spans bool
}

func (f *pythonFlags) register(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.vllm, "vllm", true, "give each request of a vLLM server its GPU time; --vllm=false leaves vLLM as it is")
	cmd.Flags().BoolVar(&f.spans, "python-spans", false, "put a Python program's GPU work under its current OpenTelemetry span")
}

// environment writes the Python package into a private folder, and returns the variables
// that make the command's Python find it. A program that neither is vLLM nor imports
// OpenTelemetry loads none of it.
func (f *pythonFlags) environment(cmd *cobra.Command, private string, messages *console.Console) []string {
	var variables envvar.Reader
	vllm := f.vllm
	if !cmd.Flags().Changed("vllm") {
		vllm = variables.Choice([]string{"true", "false"}, vllmVariable) != "false"
	}
	for _, warning := range variables.Warnings {
		messages.Warnf("%v", warning)
	}
	// A copy that pip installed obeys this too.
	env := []string{fmt.Sprintf("%s=%t", vllmVariable, vllm)}
	if !vllm && !f.spans {
		return env
	}

	folder := filepath.Join(private, pythonFolder)
	err := writePython(folder)
	if err == nil && strings.ContainsRune(folder, os.PathListSeparator) {
		err = fmt.Errorf("PYTHONPATH cannot hold %s; set TMPDIR to a folder with no colon in its path", folder)
	}
	if err != nil {
		messages.Warnf("GPU work will not be given to the requests of a Python program: %v", err)
		return env
	}
	env = append(env, appendToList("PYTHONPATH", string(os.PathListSeparator), folder))
	// If this is set at all, vLLM loads only the plug-ins that it lists.
	if _, set := os.LookupEnv("VLLM_PLUGINS"); set && vllm {
		env = append(env, appendToList("VLLM_PLUGINS", ",", entryPoint))
	}
	if !f.spans {
		return env
	}
	switch context := envvar.Get(contextVariable); context {
	case "", "contextvars_context", entryPoint:
		return append(env, contextVariable+"="+entryPoint)
	default:
		messages.Warnf("--python-spans does nothing, as it needs OpenTelemetry's usual context, and %s is %q", contextVariable, context)
		return env
	}
}

// appendToList returns an assignment that adds an item after the user's own. It adds no
// empty item, which in PYTHONPATH would mean the working directory.
func appendToList(variable, separator, item string) string {
	if list := os.Getenv(variable); list != "" {
		item = list + separator + item
	}
	return variable + "=" + item
}

// writePython makes folder ready for PYTHONPATH. It replaces each file whole, since a
// running server may start a new worker at any time.
func writePython(folder string) error {
	return fs.WalkDir(python.Files, ".", func(name string, entry fs.DirEntry, err error) error {
		path := filepath.Join(folder, filepath.FromSlash(name))
		if err != nil {
			return err
		}
		if entry.IsDir() {
			return os.MkdirAll(path, 0o755)
		}
		content, err := python.Files.ReadFile(name)
		if err != nil {
			return err
		}
		return writeWhole(path, content)
	})
}

func writeWhole(path string, content []byte) error {
	return atomicfile.Write(path, func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	})
}
