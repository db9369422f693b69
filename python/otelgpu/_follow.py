"""Keeps a range open on each thread that names its current OpenTelemetry span.

A range belongs to a thread, but the current span belongs to a task or a job, and one
thread runs many of those by turns. So a range opens when a span becomes current, and
also at the start of each *turn*: one resumption of a task, or one job of a thread
pool. When a turn ends, so do its ranges. Where something switches between tasks
unseen, no range opens, because work with no owner is better than a wrong owner.
"""

from __future__ import annotations

import asyncio
import contextlib
import contextvars
import functools
import importlib
import inspect
import os
import sys
import threading
from collections.abc import Callable, Coroutine
from concurrent.futures import ThreadPoolExecutor
from types import FrameType
from typing import Any, NamedTuple

from opentelemetry.context.contextvars_context import ContextVarsRuntimeContext

from otelgpu import _library, _names


class _Turn:
    __slots__ = ("task",)

    def __init__(self) -> None:
        self.task = _running_task()  # None for a job


class _Owner(NamedTuple):
    """An open range, the word that names its span, and the turn in which it opened."""

    range: _library.Range
    word: str
    turn: _Turn | None


class _Thread(threading.local):
    def __init__(self) -> None:
        self.owners: list[_Owner] = []  # The innermost is last.
        self.turn: _Turn | None = None


_thread = _Thread()


def _running_task() -> object:
    loop = asyncio._get_running_loop()
    return None if loop is None else asyncio.current_task(loop)


def _current_word() -> str:
    return _names.context_word(_names.current_span_context())


def _open(word: str) -> None:
    owners = _thread.owners
    if word == (owners[-1].word if owners else _names.NOBODY):
        return
    if _library.in_batch():
        return  # A span inside a batch must not take the work that its members share.
    if "gevent" in sys.modules or "eventlet" in sys.modules:
        return  # Their greenlets may switch at any call.
    owners.append(_Owner(_library.Range(word), word, _thread.turn))


def _close_turn(keep: str | None = None) -> None:
    """Closes this turn's ranges, but stops at one that has the word keep."""
    owners, turn = _thread.owners, _thread.turn
    while owners and owners[-1].turn is turn and owners[-1].word != keep:
        owners.pop().range.close()


def _may_switch_unseen() -> bool:
    """Reports whether the caller may give up the thread without ending a turn."""
    if asyncio._get_running_loop() is not None:
        task = _running_task()
        return task is None or _thread.turn is None or _thread.turn.task is not task
    frame: FrameType | None = sys._getframe()
    while frame is not None and not frame.f_code.co_flags & inspect.CO_COROUTINE:
        frame = frame.f_back
    return frame is not None  # Another kind of event loop, such as Trio's, runs it.


def _attached() -> None:
    if not _may_switch_unseen():
        _open(_current_word())
        return
    while _thread.owners:
        _thread.owners.pop().range.close()


def _detached() -> None:
    word = _current_word()
    _close_turn(keep=word)
    # The span that is current again may have no range yet, if it became current in an
    # earlier turn or in a copied context. Only the end of a turn would close one.
    if _thread.turn is not None and not _may_switch_unseen():
        _open(word)


def _take_turn(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    outer = _thread.turn  # An eager task starts inside the turn of another.
    _thread.turn = _Turn()
    try:
        _open(_current_word())
        return function(*args, **kwargs)
    finally:
        _close_turn()
        _thread.turn = outer


class _TaskCoroutine(Coroutine[Any, Any, Any]):
    """A task's coroutine, each resumption of which is a turn."""

    __slots__ = ("_coroutine",)

    def __init__(self, coroutine: Coroutine[Any, Any, Any]) -> None:
        self._coroutine = coroutine

    def send(self, value: Any) -> Any:
        return _take_turn(self._coroutine.send, value)

    def throw(self, *exception: Any) -> Any:
        return _take_turn(self._coroutine.throw, *exception)

    def close(self) -> None:
        self._coroutine.close()

    def __await__(self) -> Any:
        # A program's task factory may await this inside a coroutine of its own.
        return self

    def __next__(self) -> Any:
        return self.send(None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._coroutine, name)  # Debuggers and AnyIO read cr_frame.


def _then(method: Callable[..., Any], follow: Callable[[], None]) -> Callable[..., Any]:
    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        result = method(*args, **kwargs)
        follow()
        return result

    return wrapper


def _follow_contexts(runtime: Any) -> None:
    runtime.attach = _then(runtime.attach, _attached)
    runtime.detach = _then(runtime.detach, _detached)


def _follow_tasks(loop_class: Any) -> None:
    # Wrapping the method, unlike setting a task factory, covers a loop's first task
    # and leaves the factory to the program.
    original = loop_class.create_task

    @functools.wraps(original)
    def create_task(loop: Any, coro: Any, **kwargs: Any) -> Any:
        if isinstance(coro, Coroutine):
            coro = _TaskCoroutine(coro)
        return original(loop, coro, **kwargs)

    loop_class.create_task = create_task


def _follow_thread_pools(executor_class: Any) -> None:
    original = executor_class.submit

    @functools.wraps(original)
    def submit(executor: Any, job: Any, /, *args: Any, **kwargs: Any) -> Any:
        if type(job) is functools.partial:
            job, args, kwargs = job.func, job.args + args, job.keywords | kwargs
        # asyncio.to_thread submits Context.run, inside which the span becomes current.
        if isinstance(getattr(job, "__self__", None), contextvars.Context):
            return original(executor, job, _take_turn, *args, **kwargs)
        return original(executor, _take_turn, job, *args, **kwargs)

    executor_class.submit = submit


def _follow_anyio(to_thread: Any) -> None:
    # FastAPI and Starlette run their synchronous handlers this way.
    original = to_thread.run_sync

    @functools.wraps(original)
    async def run_sync(func: Any, *args: Any, **options: Any) -> Any:
        return await original(_take_turn, func, *args, **options)

    to_thread.run_sync = run_sync


@functools.cache  # so that a second call does nothing
def install() -> None:
    _follow_contexts(ContextVarsRuntimeContext)
    _follow_tasks(asyncio.BaseEventLoop)
    _follow_thread_pools(ThreadPoolExecutor)
    with contextlib.suppress(ImportError):
        _follow_tasks(importlib.import_module("uvloop").Loop)
    with contextlib.suppress(ImportError):
        _follow_anyio(importlib.import_module("anyio.to_thread"))
    # A forked worker does not work for the request during which it was forked.
    os.register_at_fork(after_in_child=lambda: _thread.owners.clear())


def runtime_context() -> ContextVarsRuntimeContext:
    """The entry point that OpenTelemetry loads when OTEL_PYTHON_CONTEXT is otelgpu."""
    if _library.loaded:
        install()
    return ContextVarsRuntimeContext()
