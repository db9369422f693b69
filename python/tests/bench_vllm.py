"""Measures what the plug-in adds to a step of 256 requests. docs/vllm.md has the command."""

import ctypes
import itertools
import statistics
import time
from typing import Any

import stand_in
from otelgpu import vllm as plugin

REQUESTS = 256  # One ends and another begins in every step.
STEPS = 1000


class Engine:
    def __init__(self) -> None:
        vllm = stand_in.install([])
        self.scheduler: Any = vllm.Scheduler()
        self.worker: Any = vllm.WorkerWrapperBase()
        self.worker.init_worker()

    def step(self, number: int, pause: float) -> float:
        """Returns the CPU time that it took to schedule a step, pickle it and run it."""
        if number > REQUESTS:
            self.scheduler.finish(str(number - REQUESTS))
        tokens = dict.fromkeys(self.scheduler.requests, 1) | {str(number): 100}
        headers = {"traceparent": f"00-{number:032x}-{number:016x}-01"}
        self.scheduler.requests[str(number)] = stand_in.Request(100, headers)
        if pause:
            time.sleep(pause)
        began = time.thread_time()
        self.worker.execute_model(stand_in.send(self.scheduler.schedule(tokens)))
        self.worker.sample_tokens(None)
        return time.thread_time() - began


ctypes.CDLL("libcuda.so.1").cuInit(0)  # Capture starts with CUDA.
plain, traced = Engine(), Engine()
plugin.register()  # It wraps the classes that were installed last.
numbers = itertools.count(1)
# A pause, as while a worker waits for its GPU, lets the processor's caches go cold.
for pause in 0, 0.002:
    costs = [
        traced.step(n, pause) - plain.step(n, pause)
        for n in itertools.islice(numbers, REQUESTS + STEPS)
    ]
    micros = statistics.median(costs[REQUESTS:]) * 1e6
    print(
        f"with {pause * 1e3:.0f} ms between steps, the plug-in adds {micros:.0f} µs to each"
    )
