"""Keeps the last GPU work of multiprocessing's workers, which run no exit handlers."""

from __future__ import annotations

import functools
import multiprocessing
import multiprocessing.pool
import multiprocessing.util
import time
from typing import Any

from otelgpu import _library

_TIMEOUT = 2.0  # seconds
_AFTER_OTHER_FINALIZERS = -1000


def flush_before_exit() -> None:
    multiprocessing.util.register_after_fork(_library, _flush_this_worker)
    if multiprocessing.parent_process() is not None:
        _flush_this_worker()

    leave_pool = multiprocessing.pool.Pool.__exit__

    @functools.wraps(leave_pool)
    def __exit__(pool: Any, *exception: Any) -> None:
        _let_idle_workers_end(pool)
        leave_pool(pool, *exception)

    multiprocessing.pool.Pool.__exit__ = __exit__  # type: ignore[method-assign]


def _flush_this_worker(_: object = None) -> None:
    multiprocessing.util.Finalize(
        None, _library.flush, (_TIMEOUT,), exitpriority=_AFTER_OTHER_FINALIZERS
    )


def _let_idle_workers_end(pool: Any) -> None:
    """Leaving a pool's with block kills its workers, which gives them no time to flush."""
    if getattr(pool, "_cache", True):
        return  # Tasks are still running, and the program means to cut them short.
    workers = list(getattr(pool, "_pool", ()))
    pool.close()
    deadline = time.monotonic() + _TIMEOUT
    for worker in workers:
        worker.join(max(deadline - time.monotonic(), 0))
