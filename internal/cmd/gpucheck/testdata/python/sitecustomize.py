"""Lets the bundle's programs run on PyTorch's CPU build, with the simulator as their GPU.

The arithmetic is PyTorch's own. A few operations also launch a simulated kernel. Each
CUDA-only function is replaced by one that first checks the call against the real signature.
CuPy and JAX are not installed, so their stand-ins show only that our side of the calls runs.
"""

import atexit
import contextlib
import ctypes
import gc
import importlib.machinery
import importlib.util
import inspect
import json
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace

# Collecting garbage takes a third of the time of importing PyTorch, and of leaving it.
gc.disable()
atexit.register(gc.freeze)

import torch

KERNEL_NS = 2000
STREAM = 20

simulator = ctypes.CDLL("libcuda.so.1")
simulator.cudasim_end_capture.restype = ctypes.c_void_p
otelgpu = ctypes.CDLL(os.environ.get("CUDA_INJECTION64_PATH"))
traced = hasattr(otelgpu, "otelgpu_push")
launched: list[str] = []


def launch(name: str) -> None:
    """Launches a simulated kernel."""
    launched.append(name)
    simulator.cudasim_kernel(name.encode(), ctypes.c_uint64(KERNEL_NS), STREAM)


def replace(owner: object, name: str, stand_in: Callable[..., object]) -> None:
    """Replaces a function, and refuses the calls that the real one would."""
    signature = inspect.signature(getattr(owner, name))

    def checked(*args: object, **kwargs: object) -> object:
        signature.bind(*args, **kwargs)
        return stand_in(*args, **kwargs)

    setattr(owner, name, checked)


def add_kernel(owner: object, name: str, kernel: str, wait: bool = False) -> None:
    """Makes an operation launch a kernel too."""
    operation = getattr(owner, name)

    def with_kernel(*args: object) -> object:
        launch(kernel)
        if wait:
            simulator.cudasim_synchronize()
        return operation(*args)

    setattr(owner, name, with_kernel)


class Graph:
    """Replays the simulated kernels of a capture, but not its arithmetic."""

    handle = ctypes.c_void_p()

    def replay(self) -> None:
        """Launches the graph."""
        simulator.cudasim_graph_launch(self.handle, 0, STREAM)


@contextlib.contextmanager
def capture(graph: Graph, stream: object) -> Iterator[None]:
    """Stands in for torch.cuda.graph."""
    simulator.cudasim_begin_capture(0, STREAM)
    yield
    graph.handle = ctypes.c_void_p(simulator.cudasim_end_capture(0, STREAM))


@contextlib.contextmanager
def nvtx_range(name: str) -> Iterator[None]:
    """Stands in for torch.cuda.nvtx.range."""
    if traced:
        otelgpu.otelgpu_push(name.encode())
    yield
    if traced:
        otelgpu.otelgpu_pop()


real_profile = torch.profiler.profile


@contextlib.contextmanager
def profile(activities: list[object]) -> Iterator[object]:
    """Runs the real profiler on the CPU, and adds the simulated kernels to its file."""
    launched.clear()
    with real_profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profiler:
        export = profiler.export_chrome_trace

        def export_with_kernels(path: str) -> None:
            export(path)
            trace = json.loads(Path(path).read_text())
            for name in launched:
                kernel = {"cat": "kernel", "name": name, "dur": KERNEL_NS / 1000}
                trace["traceEvents"].append(kernel)
            Path(path).write_text(json.dumps(trace))

        replace(profiler, "export_chrome_trace", export_with_kernels)
        yield profiler


def all_reduce(tensor: object, op: object) -> None:
    """Makes NCCL's range and kernel. The range has no payload."""
    with nvtx_range("ncclAllReduce"):
        launch("oneRankReduce")


def install(name: str, **members: object) -> None:
    """Makes a module."""
    spec = importlib.machinery.ModuleSpec(name, None)
    sys.modules[name] = importlib.util.module_from_spec(spec)
    vars(sys.modules[name]).update(members)


def jit(function: str) -> Callable[[object], object]:
    """Stands in for jax.jit."""

    def compiled(values: object) -> object:
        launch(function)
        return SimpleNamespace(block_until_ready=simulator.cudasim_synchronize)

    return compiled


os.environ["GPUCHECK_DEVICE"] = "cpu"
torch.set_num_threads(1)
add_kernel(torch.Tensor, "tolist", "copy_to_host", wait=True)
add_kernel(torch.nn.functional, "linear", "gemm")
for function in ("sin", "cos", "tanh"):
    add_kernel(torch, function, f"{function}_kernel")

# The profiler asks this too, so only the program that describes PyTorch is told of a GPU.
replace(torch.cuda, "is_available", lambda: "describe" in sys.argv[0])
replace(torch.cuda, "synchronize", simulator.cudasim_synchronize)
replace(torch.cuda, "Stream", object)
replace(torch.cuda, "stream", contextlib.nullcontext)
replace(torch.cuda, "CUDAGraph", Graph)
replace(torch.cuda, "graph", capture)
replace(torch.cuda.nvtx, "range", nvtx_range)
replace(torch.profiler, "profile", profile)
replace(torch.distributed, "is_nccl_available", lambda: True)
replace(torch.distributed, "init_process_group", lambda *args, **kwargs: None)
replace(torch.distributed, "all_reduce", all_reduce)
replace(torch.distributed, "destroy_process_group", lambda: None)

runtime = SimpleNamespace(deviceSynchronize=simulator.cudasim_synchronize)
install(
    "cupy",
    zeros=lambda shape, dtype: None,
    RawKernel=lambda code, name: lambda grid, block, args: launch(name),
    cuda=SimpleNamespace(runtime=runtime),
)
install("jax", devices=lambda kind: [kind], device_put=lambda x, device: x, jit=jit)
install("jax.numpy", ones=lambda shape: None, sin="wrapped_sine")
install("jax_plugins")
