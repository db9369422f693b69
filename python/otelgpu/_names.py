"""The words by which a range's name tells otelgpu whose work is inside it."""

from __future__ import annotations

import functools
import importlib
from types import ModuleType
from typing import TYPE_CHECKING
from urllib.parse import quote

if TYPE_CHECKING:
    from opentelemetry.trace import SpanContext

NOBODY = "traceparent=none"


@functools.cache
def _trace_api() -> ModuleType:
    # The import is late because vLLM's users may not have OpenTelemetry, and because
    # OpenTelemetry loads this package while it is itself half imported.
    return importlib.import_module("opentelemetry.trace")


def current_span_context() -> SpanContext:
    context: SpanContext = _trace_api().get_current_span().get_span_context()
    return context


def context_word(context: SpanContext) -> str:
    if not context.is_valid:
        return NOBODY
    ids = f"{context.trace_id:032x}-{context.span_id:016x}"
    return f"traceparent=00-{ids}-{context.trace_flags:02x}"


def member_word(context: SpanContext, weight: int) -> str:
    # A member with no trace always has a weight, which tells it from the bare NOBODY.
    if weight > 1 or not context.is_valid:
        return f"{context_word(context)};weight={max(weight, 1)}"
    return context_word(context)


def label(key: str, value: str) -> str:
    return f"label.{escape(key)}={escape(value)}"


def escape(text: str) -> str:
    """Percent-encodes text, so that nothing in it can start a word or a parameter."""
    return quote(text, safe="", errors="replace")
