"""What the bundle's Python programs share. gpucheck starts them and judges them."""

import ctypes
import importlib.util
import json
import os
import random
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

# The project's own tests set this to "cpu", and stand in for torch.cuda.
DEVICE = os.environ.get("GPUCHECK_DEVICE", "cuda")
SHORT = os.environ.get("GPUCHECK_SHORT") == "true"

# The exit status of a program that cannot run on this machine.
NOT_RUN = 77

# How often a program repeats an operation whose kernels gpucheck counts.
LAUNCHES = 10


def skip(what_and_why: str) -> NoReturn:
    """Ends a program that lacks something on this machine."""
    print(f"not run: {what_and_why}")
    sys.exit(NOT_RUN)


def require(package: str, what: str) -> None:
    """Skips if a package is missing. One that is there and fails to load is a fault."""
    if importlib.util.find_spec(package) is None:
        skip(f"{what}, as python3 has no {package}")


def report(**result: object) -> None:
    """Hands gpucheck the program's result, with each libcupti that it has loaded."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    paths = {line[line.index("/") :] for line in maps if "/libcupti" in line}
    # One write keeps the line whole, as otelgpu run prints to the same file.
    sys.stdout.write(f"\nresult {json.dumps({**result, 'cupti': sorted(paths)})}\n")


def call_otelgpu(function: str) -> None:
    """Calls a function of the injected library that takes a timeout."""
    library = ctypes.CDLL(os.environ["CUDA_INJECTION64_PATH"])
    status = getattr(library, function)(10_000)
    if status != 0:
        raise RuntimeError(f"{function} returned {status}")


def new_trace_id() -> str:
    """Returns a random W3C trace id."""
    return random.randbytes(16).hex()


def range_name(name: str, trace_id: str, sampled: bool = True) -> str:
    """Returns the name of a range whose work joins a trace."""
    return f"{name} traceparent=00-{trace_id}-{random.randbytes(8).hex()}-{sampled:02d}"


def repeat_apart(launch_and_wait: Callable[[], object]) -> tuple[int, int]:
    """Repeats an operation, and returns wall-clock times that enclose no other work."""
    launch_and_wait()  # The first call compiles or loads the kernel.
    time.sleep(0.1)
    began = time.time_ns()
    time.sleep(0.1)
    for _ in range(LAUNCHES):
        launch_and_wait()
    time.sleep(0.1)
    ended = time.time_ns()
    time.sleep(0.1)
    return began, ended
