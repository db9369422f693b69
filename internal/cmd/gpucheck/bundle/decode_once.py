"""Decodes a few steps, eagerly. Given a file's name, it does so under torch.profiler."""

import sys
import time

import harness
import torch
from decoder import REPLY_STEPS, Decoder
from torch.profiler import ProfilerActivity

STEPS = 4


def main() -> None:
    """Reports the reply's trace, and its tokens."""
    model = Decoder()
    # Warm up the libraries and the GPU, without the spans that would take long to read.
    model.decode(model.step, REPLY_STEPS, sampled=False)
    model.restart()
    if len(sys.argv) == 1:
        reply = model.decode(model.step, STEPS)
    else:
        activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA]
        with torch.profiler.profile(activities=activities) as profiler:
            # The profiler drops a kernel whose times fall just outside its own.
            time.sleep(0.02)
            reply = model.decode(model.step, STEPS)
            time.sleep(0.02)
        profiler.export_chrome_trace(sys.argv[1])
    harness.report(trace=reply.trace_id, tokens=reply.tokens)


if __name__ == "__main__":
    main()
