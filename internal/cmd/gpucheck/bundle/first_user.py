"""Starts CUDA from CuPy or from JAX, as the argument says, and only then imports PyTorch.

otelgpu must then pick a libcupti before PyTorch has loaded its own.
"""

import importlib
import sys

import harness

ADD_ONE = 'extern "C" __global__ void add_one(float *x) { x[threadIdx.x] += 1; }'


def use_cupy() -> tuple[int, int]:
    """Launches a kernel that CuPy compiles."""
    harness.require("cupy", "CuPy as the first user of CUDA")
    cupy = importlib.import_module("cupy")
    values = cupy.zeros(32, dtype="float32")
    add_one = cupy.RawKernel(ADD_ONE, "add_one")

    def launch_and_wait() -> None:
        add_one((1,), (32,), (values,))
        cupy.cuda.runtime.deviceSynchronize()

    return harness.repeat_apart(launch_and_wait)


def use_jax() -> tuple[int, int]:
    """Launches a kernel that XLA compiles."""
    for package in ("jax", "jax_plugins"):  # The second has its support for GPUs.
        harness.require(package, "JAX as the first user of CUDA")
    jax = importlib.import_module("jax")
    numpy = importlib.import_module("jax.numpy")
    # Naming the device makes a GPU that fails an error. JAX would else use the CPU.
    values = jax.device_put(numpy.ones(1024), jax.devices("gpu")[0])
    sine = jax.jit(numpy.sin)
    return harness.repeat_apart(lambda: sine(values).block_until_ready())


def use_torch() -> tuple[int, int]:
    """Launches one of PyTorch's kernels."""
    import torch

    values = torch.ones(1024, device=harness.DEVICE)

    def launch_and_wait() -> None:
        torch.sin(values)
        torch.cuda.synchronize()

    return harness.repeat_apart(launch_and_wait)


def main() -> None:
    """Reports when each library's kernels ran."""
    first = {"cupy": use_cupy, "jax": use_jax}[sys.argv[1]]()
    harness.report(first=first, torch=use_torch())


if __name__ == "__main__":
    main()
