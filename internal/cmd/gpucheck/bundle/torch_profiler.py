"""Launches ten kernels each before, during and after a run of torch.profiler."""

import time
from collections.abc import Callable
from pathlib import Path

import torch  # type: ignore[import-not-found]

VALUES = torch.ones(1024, device="cuda")


def launch(operation: Callable[[object], object], then_wait: float) -> None:
    """Runs an operation ten times, and leaves otelgpu time to collect the records."""
    for _ in range(10):
        # Ranges with no records make otelgpu suspicious within a second.
        with torch.cuda.nvtx.range("launch"):
            operation(VALUES)
    torch.cuda.synchronize()
    time.sleep(then_wait)


def print_libraries() -> None:
    """Names each libcupti in the process: otelgpu and PyTorch should share one."""
    maps = Path("/proc/self/maps").read_text().splitlines()
    paths = {line[line.index("/") :] for line in maps if "/libcupti" in line}
    for path in sorted(paths):
        print(f"loaded CUPTI: {path}", flush=True)


def main() -> None:
    """Prints how many kernels torch.profiler itself saw."""
    launch(torch.sin, 0.5)
    print_libraries()
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profiler:
        launch(torch.cos, 0.5)
    launch(torch.tanh, 3)
    seen = sum("cos_kernel" in event.name for event in profiler.events())
    print(f"torch.profiler saw {seen} of 10 kernels")


if __name__ == "__main__":
    main()
