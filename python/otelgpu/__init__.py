"""Puts the GPU work of a Python program under its OpenTelemetry spans.

Everything here does nothing unless the program runs under `otelgpu run`, or with
`otelgpu agent`. docs/python.md is the manual.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from otelgpu import _library, _names, _workers
from otelgpu._library import flush

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

__all__ = ["flush", "follow_spans", "gpu_scope", "range_name"]

if _library.loaded:
    _workers.flush_before_exit()


def follow_spans() -> None:
    """Gives all GPU work from now on to the span that is current at its launch.

    Call it once, before the program starts an event loop. `otelgpu run --python-spans`
    does the same with no change to the program.
    """
    if _library.loaded:
        from otelgpu import _follow

        _follow.install()


def range_name(
    name: str, members: Iterable[tuple[SpanContext, int]] | None = None
) -> str:
    """Returns a name that puts any NVTX or PyTorch range under the current span.

    With members, the range is a batch whose GPU time those requests share. Each is a
    span's context and a weight, such as the request's number of tokens.
    """
    if members is None:
        context = _names.current_span_context()
        words = [_names.context_word(context)] if context.is_valid else []
    else:
        words = [_names.member_word(context, weight) for context, weight in members]
    return " ".join([name, *words] if name else words)


@contextmanager
def gpu_scope(
    name: str, members: Iterable[tuple[SpanContext, int]] | None = None
) -> Iterator[None]:
    """Gives the GPU work that this thread launches inside to the current span.

    With members, those requests share it, as in range_name.

    Never await or yield inside: the range belongs to the thread, so it would also
    take the work of whichever task runs meanwhile.
    """
    if not _library.loaded:
        yield
        return
    scope = _library.Range(range_name(name, members), is_batch=members is not None)
    try:
        yield
    finally:
        scope.close()
