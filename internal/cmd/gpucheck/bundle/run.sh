#!/bin/sh
# Checks otelgpu, and what it assumes of CUPTI, on this machine's GPU. It needs the
# NVIDIA driver, and no toolkit, compiler or network. See ./run.sh --help.
exec "$(dirname -- "$0")/bin/runner" "$@"
