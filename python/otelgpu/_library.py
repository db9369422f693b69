"""The functions of libotelgpu.so, which `otelgpu run` names in the environment."""

from __future__ import annotations

import ctypes
import os
import threading
from typing import Any


def _load() -> Any:
    path = os.environ.get("CUDA_INJECTION64_PATH")
    if not path or not os.environ.get("OTELGPU_SOCKET"):
        return None
    if os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
        return None  # The library then traces nothing.
    try:
        # PyDLL keeps the GIL. A push takes microseconds, and getting the GIL back from
        # another thread can take milliseconds.
        library: Any = ctypes.PyDLL(path)
    except OSError:
        return None
    if not hasattr(library, "otelgpu_push"):
        return None  # The variable names another tool's library.
    library.otelgpu_flush = ctypes.CDLL(path).otelgpu_flush  # This one waits.
    return library


_library = _load()

loaded = _library is not None


class _Thread(threading.local):
    open_batches = 0


_thread = _Thread()


def in_batch() -> bool:
    """Reports whether this thread is inside a range that requests share."""
    return _thread.open_batches > 0


class Range:
    """An open range on the thread that made it."""

    __slots__ = ("_depth", "_is_batch")

    def __init__(self, name: str, *, is_batch: bool = False) -> None:
        self._depth: int = _library.otelgpu_push(name.encode(errors="replace"))
        self._is_batch = is_batch
        if is_batch:
            _thread.open_batches += 1

    def close(self) -> None:
        """Ends the range, and any that the program has left open inside it.

        A single pop would end such a range in place of this one, which would then
        take the work of later requests.
        """
        if self._is_batch:
            _thread.open_batches -= 1
        while self._depth >= 0 and _library.otelgpu_pop() > self._depth:
            pass


def flush(timeout: float = 5.0) -> bool:
    """Hands over all GPU work so far, and returns whether that succeeded in time.

    Only a process that ends without exit handlers needs this, as by os._exit.
    """
    return not loaded or bool(_library.otelgpu_flush(int(timeout * 1000)) == 0)
