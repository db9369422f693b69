// Package python embeds otelgpu's Python package, so that the command can give it to the
// programs that it runs. It is outside internal only because a Go package can embed
// nothing above its own folder, and Go programs have no use for it.
package python

import "embed"

// Files is a folder for PYTHONPATH: the package, and the metadata with its entry points.
//
//go:embed otelgpu/*.py otelgpu/py.typed otelgpu/vllm/*.py otelgpu.dist-info
var Files embed.FS
