"""Serves eight requests at once, in the way that the argument names.

Each kernel is named after the request that should own it, or "nobody". The program
prints how many it launched.
"""

import asyncio
import contextvars
import ctypes
import functools
import multiprocessing
import os
import sys
import threading
import time
from collections.abc import Generator, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from typing import Any

import anyio.to_thread
import uvloop
from opentelemetry import trace

REQUESTS = range(1, 9)
NOBODY = "nobody"

gpu = ctypes.CDLL("libcuda.so.1")
launched = multiprocessing.Value("i", 0)


def launch(owner: int | str) -> None:
    gpu.cudasim_kernel(str(owner).encode(), ctypes.c_uint64(1000), 0)
    with launched.get_lock():
        launched.value += 1


def context(request: int) -> trace.SpanContext:
    return trace.SpanContext(request, request, True, trace.TraceFlags(1))


def span(request: int) -> AbstractContextManager[object]:
    return trace.use_span(trace.NonRecordingSpan(context(request)))


def serve(request: int) -> None:
    with span(request):
        for _ in range(10):
            launch(request)
            time.sleep(0.001)
    launch(NOBODY)


def threads() -> None:
    launch(
        NOBODY
    )  # CUDA starts before the requests do, as when a server loads its model.
    workers = [threading.Thread(target=serve, args=(r,)) for r in REQUESTS]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()


async def launch_later(owner: int | str) -> None:
    await asyncio.sleep(0)
    launch(owner)


async def serve_async(request: int) -> None:
    with span(request):
        launch(request)
        await launch_later(request)
        with span(request + 100):
            await launch_later(request + 100)
        launch(request)  # Its range was closed when the task was suspended.
        await asyncio.gather(launch_later(request), launch_later(request))
        await asyncio.to_thread(launch, request)
        await anyio.to_thread.run_sync(launch, request)
        await asyncio.get_running_loop().run_in_executor(None, launch, NOBODY)
        try:
            async with asyncio.timeout(0):
                await asyncio.sleep(60)
        except TimeoutError:
            launch(request)
    await launch_later(NOBODY)


async def serve_all() -> None:
    await asyncio.gather(*map(serve_async, REQUESTS))


def with_asyncio() -> None:
    asyncio.run(serve_all())


def with_uvloop() -> None:
    uvloop.run(serve_all())


def with_a_task_factory() -> None:
    def factory(loop: asyncio.AbstractEventLoop, coro: Any, **options: Any) -> Any:
        async def monitored() -> Any:
            return await coro

        return asyncio.Task(monitored(), loop=loop, **options)

    async def main() -> None:
        asyncio.get_running_loop().set_task_factory(factory)
        await serve_all()

    asyncio.run(main())


def one_call() -> None:
    import otelgpu

    otelgpu.follow_spans()
    otelgpu.follow_spans()
    with_uvloop()


def ranges_across_await() -> None:
    library = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])

    async def careless(request: int) -> None:
        with span(request):
            library.otelgpu_push(b"left open")
            await launch_later(request)
            library.otelgpu_pop()
            await launch_later(request)
        await launch_later(NOBODY)

    async def main() -> None:
        await asyncio.gather(*map(careless, REQUESTS))

    asyncio.run(main())


def streaming_from_a_pool() -> None:
    """A generator leaves its span current when it yields, and the thread moves on."""

    def stream(request: int) -> Iterator[None]:
        with span(request):
            for _ in range(3):
                launch(request)
                yield

    def advance(chunks: Iterator[None]) -> None:
        next(chunks, None)

    streams = [(contextvars.copy_context(), stream(r)) for r in REQUESTS]
    with ThreadPoolExecutor(1) as pool:
        for _ in range(4):
            for variables, chunks in streams:
                pool.submit(functools.partial(variables.run, advance, chunks)).result()
                pool.submit(launch, NOBODY).result()


class Suspend:
    def __await__(self) -> Generator[None, None, None]:
        yield


async def serve_unseen(request: int) -> None:
    with span(request):
        for _ in range(3):
            launch(NOBODY)
            await Suspend()


def tasks_made_directly() -> None:
    async def main() -> None:
        await asyncio.gather(*(asyncio.Task(serve_unseen(r)) for r in REQUESTS))

    with span(99):
        asyncio.run(main())


def another_event_loop() -> None:
    tasks = [(contextvars.copy_context(), serve_unseen(r)) for r in REQUESTS]
    for _ in range(4):
        for variables, task in tasks:
            try:
                variables.run(task.send, None)
            except StopIteration:
                pass


def greenlets() -> None:
    import gevent  # type: ignore[import-untyped]

    def serve_unseen(request: int) -> None:
        with span(request):
            for _ in range(3):
                launch(NOBODY)
                gevent.sleep(0)

    gevent.joinall([gevent.spawn(serve_unseen, r) for r in REQUESTS], raise_error=True)


def batch() -> None:
    import otelgpu

    with otelgpu.gpu_scope("step", [(context(1), 1), (context(2), 3)]), span(99):
        launch("step")
    with span(3), otelgpu.gpu_scope("forward"):
        launch(3)


def forked_workers() -> None:
    fork = multiprocessing.get_context("fork")
    with span(99):
        workers = [fork.Process(target=serve, args=(r,)) for r in REQUESTS[:2]]
        for worker in workers:
            worker.start()
    for worker in workers:
        worker.join()
    with fork.Pool(2) as pool:
        pool.map(serve, REQUESTS[2:])


globals()[sys.argv[1]]()
print(launched.value)
