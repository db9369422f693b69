"""Times decoding, eager and by CUDA graph.

With the argument "pause" it does so while otelgpu is paused, and decodes one traced
reply before and after.
"""

import os
import sys
import time
from collections.abc import Callable
from pathlib import Path

import harness
from decoder import LINEAR_LAYERS, REPLY_STEPS, Decoder, Reply

SECONDS = 0 if harness.SHORT else 3


def parent_cpu_ns() -> int:
    """Returns the CPU time so far of the parent process, which may be otelgpu run."""
    fields = Path(f"/proc/{os.getppid()}/stat").read_text().rpartition(")")[2].split()
    user_ticks, system_ticks = int(fields[11]), int(fields[12])
    return (user_ticks + system_ticks) * 10**9 // os.sysconf("SC_CLK_TCK")


def measure(
    model: Decoder, step: Callable[[], None], seconds: float
) -> dict[str, object]:
    """Decodes whole replies for some time, after one to warm up."""

    def reply() -> Reply:
        model.restart()
        return model.decode(step, REPLY_STEPS)

    reply()
    deadline = time.monotonic() + seconds
    cpu_began, parent_began = time.process_time_ns(), parent_cpu_ns()
    replies = [reply()]
    while time.monotonic() < deadline:
        replies.append(reply())
    return {
        "cpu_ns": time.process_time_ns() - cpu_began,
        "parent_cpu_ns": parent_cpu_ns() - parent_began,
        "step_ns": [ns for r in replies for ns in r.step_ns],
        "traces": [r.trace_id for r in replies],
        "tokens": replies[-1].tokens[-1],
    }


def main() -> None:
    """Reports each measurement under its name."""
    model = Decoder()
    ways = {"eager": model.step, "graph": model.capture_step()}
    pause = sys.argv[1:] == ["pause"]
    timings = {}
    if pause:
        timings["before"] = measure(model, model.step, 0)
        harness.call_otelgpu("otelgpu_flush")
        harness.call_otelgpu("otelgpu_pause")
    for way, step in ways.items():
        timings[way] = measure(model, step, SECONDS)
    if pause:
        harness.call_otelgpu("otelgpu_resume")
        timings["after"] = measure(model, model.step, 0)
    harness.report(timings=timings, least_kernels=LINEAR_LAYERS)


if __name__ == "__main__":
    main()
