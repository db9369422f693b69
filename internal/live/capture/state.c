//go:build cgo && linux && (amd64 || arm64)

#include "state.h"

_Atomic struct og_state og_state;
_Atomic enum og_cupti_state og_cupti_state;
