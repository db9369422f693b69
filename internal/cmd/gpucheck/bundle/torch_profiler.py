"""Launches ten kernels each before, during and after a run of torch.profiler."""

import time
from collections.abc import Callable

import harness
import torch


def launch(operation: Callable[[torch.Tensor], object], then_wait: float) -> None:
    """Runs an operation ten times, and leaves otelgpu time to collect the records."""
    values = torch.ones(1024, device=harness.DEVICE)
    for _ in range(harness.LAUNCHES):
        # Ranges with no records make otelgpu suspicious within a second.
        with torch.cuda.nvtx.range("launch"):
            operation(values)
    torch.cuda.synchronize()
    time.sleep(0 if harness.SHORT else then_wait)


def main() -> None:
    """Reports how many kernels torch.profiler itself saw."""
    launch(torch.sin, 0.5)
    activities = [torch.profiler.ProfilerActivity.CUDA]
    with torch.profiler.profile(activities=activities) as profiler:
        launch(torch.cos, 0.5)
    launch(torch.tanh, 3)
    events = profiler.events() or []
    harness.report(profiled=sum("cos_kernel" in event.name for event in events))


if __name__ == "__main__":
    main()
