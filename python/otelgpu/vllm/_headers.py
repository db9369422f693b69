"""Reads a request's W3C headers. They are the client's text, so nothing passes unchecked."""

from __future__ import annotations

import os
import re
from collections.abc import Collection, Mapping
from urllib.parse import unquote

from otelgpu import _names

_TRACEPARENT = re.compile(
    r"(?!ff)(?P<version>[0-9a-f]{2})"
    r"-(?P<ids>(?!0{32})[0-9a-f]{32}-(?!0{16})[0-9a-f]{16})"
    r"-(?P<flags>[0-9a-f]{2})(?P<rest>-.*)?"
)
_KNOWN_FLAGS = 0x03  # sampled and random

# These limits keep one client from filling the name that a whole step shares.
_MAX_TRACESTATE = 512
_MAX_BAGGAGE = 8192
_MAX_LABEL = 128


def baggage_keys() -> frozenset[str]:
    """Returns the keys of the baggage that the operator allows as labels."""
    keys = os.environ.get("OTELGPU_BAGGAGE_LABELS", "")
    return frozenset(keys.replace(",", " ").split())


def context_word(headers: Mapping[str, str]) -> str:
    """Returns the word that names the request's span, or else nobody."""
    match = _TRACEPARENT.fullmatch(headers.get("traceparent", "").strip())
    if match is None or (match["version"] == "00" and match["rest"]):
        return _names.NOBODY
    flags = int(match["flags"], 16) & _KNOWN_FLAGS
    return f"traceparent=00-{match['ids']}-{flags:02x}"


def tracestate(headers: Mapping[str, str]) -> str:
    """Returns the parameter that carries the request's tracestate, or ""."""
    state = headers.get("tracestate", "")
    if 0 < len(state) <= _MAX_TRACESTATE and state.isascii() and state.isprintable():
        return ";tracestate=" + _names.escape(state)
    return ""


def baggage(headers: Mapping[str, str], keys: Collection[str]) -> dict[str, str]:
    """Returns the request's baggage that has one of these keys."""
    header = headers.get("baggage", "")
    found = {}
    if 0 < len(header) <= _MAX_BAGGAGE:
        for entry in header.split(","):
            key, _, value = entry.partition(";")[0].partition("=")
            if key.strip() in keys and value.strip():
                found[key.strip()] = unquote(value.strip())[:_MAX_LABEL]
    return found
