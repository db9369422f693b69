"""vLLM's CPU worker, with attention that runs on the simulated GPU and computes nothing.

Attention is the only part of the model that needs vLLM's compiled kernels.
"""

import contextlib
import ctypes
from typing import Any
from unittest.mock import MagicMock, Mock

import torch  # type: ignore[import-not-found]
from vllm.v1.attention.backends import cpu_attn  # type: ignore[import-not-found]
from vllm.v1.worker import (  # type: ignore[import-not-found]
    cpu_model_runner,
    cpu_worker,
)

NANOS_FOR_EACH_TOKEN = 250_000
NANOS_FOR_EACH_LAYER = 1_000_000

gpu = ctypes.CDLL("libcuda.so.1")


def attend(_backend: Any, _layer: Any, query: Any, *_: Any, **__: Any) -> Any:
    nanos = NANOS_FOR_EACH_LAYER + NANOS_FOR_EACH_TOKEN * len(query)
    gpu.cudasim_kernel(b"attention_kernel", ctypes.c_uint64(nanos), 0)
    return query


class Worker(cpu_worker.CPUWorker):  # type: ignore[misc]
    def init_device(self) -> None:
        gpu.cuInit(0)
        cpu_attn.TorchSDPABackendImpl.forward = attend
        # Async scheduling uses CUDA's streams and events, even on the CPU platform.
        cpu_model_runner._torch_cuda_wrapper = contextlib.nullcontext
        for name in "Event", "Stream", "stream", "current_stream", "default_stream":
            setattr(torch.cuda, name, MagicMock())
        super().init_device()
        # On such an event another thread waits for a step, while this one launches the next.
        torch.cuda.Event = lambda: Mock(synchronize=gpu.cudasim_synchronize)

    def execute_model(self, scheduler_output: Any) -> Any:
        # CPUWorker's own method refuses the output of async scheduling.
        output = self.model_runner.execute_model(scheduler_output)
        if not self.scheduler_config.async_scheduling:
            gpu.cudasim_synchronize()  # A real worker waits for the sampled tokens.
        return output
