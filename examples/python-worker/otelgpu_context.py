"""Puts the GPU work of a Python program under its OpenTelemetry spans.

Copy this file into your project. It needs only opentelemetry-api, and does nothing
unless the program runs under `otelgpu run`, or with `otelgpu agent`.

The nvtx package keeps every distinct name for ever, so use that for fixed names,
and this for names that hold a trace context.
"""

import ctypes
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from opentelemetry import trace

Member = tuple[trace.SpanContext, int]
"""A request that a batch serves, and its weight, such as its number of tokens."""


def _load() -> ctypes.CDLL | None:
    path = os.environ.get("CUDA_INJECTION64_PATH")
    if not path or not os.environ.get("OTELGPU_SOCKET"):
        return None
    try:
        library = ctypes.CDLL(path)
    except OSError:
        return None
    return library if hasattr(library, "otelgpu_push") else None


_library = _load()


def range_name(name: str, members: Iterable[Member] | None = None) -> str:
    """Returns a name that puts any NVTX or PyTorch range under the current span.

    With members, the range is a batch whose GPU time those requests share.
    """
    if members is None:
        members = [(trace.get_current_span().get_span_context(), 1)]
    words = [name] if name else []
    for context, weight in members:
        if context.is_valid:
            ids = f"{context.trace_id:032x}-{context.span_id:016x}"
            suffix = f";weight={weight}" if weight > 1 else ""
            words.append(f"traceparent=00-{ids}-{context.trace_flags:02x}{suffix}")
    return " ".join(words)


@contextmanager
def gpu_scope(name: str, members: Iterable[Member] | None = None) -> Iterator[None]:
    """Gives the GPU work that this thread launches inside to the current span.

    Never await or yield inside: the range belongs to the thread, so it would also
    take the work of whichever task runs meanwhile.
    """
    if _library is None:
        yield
        return
    _library.otelgpu_push(range_name(name, members).encode(errors="replace"))
    try:
        yield
    finally:
        _library.otelgpu_pop()


def flush(timeout: float = 5.0) -> bool:
    """Hands over all GPU work so far, and returns whether that succeeded in time.

    Only a process that ends without exit handlers needs this, as by os._exit.
    """
    return _library is None or bool(_library.otelgpu_flush(int(timeout * 1000)) == 0)
