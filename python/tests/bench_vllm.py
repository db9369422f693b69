"""Measures what the plug-in adds to a step of 256 requests. docs/vllm.md has the command."""

import ctypes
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

    def step(self, number: int) -> float:
        """Returns the CPU time that it took to schedule a step, pickle it and run it."""
        if number > REQUESTS:
            self.scheduler.finish(str(number - REQUESTS))
        tokens = dict.fromkeys(self.scheduler.requests, 1) | {str(number): 100}
        headers = {"traceparent": f"00-{number:032x}-{number:016x}-01"}
        self.scheduler.requests[str(number)] = stand_in.Request(100, headers)
        time.sleep(0.002)
        began = time.thread_time()
        self.worker.execute_model(stand_in.send(self.scheduler.schedule(tokens)))
        self.worker.sample_tokens(None)
        return time.thread_time() - began


ctypes.CDLL("libcuda.so.1").cuInit(0)  # Capture starts with CUDA.
plain, traced = Engine(), Engine()
plugin.register()  # It wraps the classes that were installed last.
costs = [traced.step(n) - plain.step(n) for n in range(1, REQUESTS + STEPS)]
print(f"the plug-in adds {statistics.median(costs[REQUESTS:]) * 1e6:.0f} µs to a step")
