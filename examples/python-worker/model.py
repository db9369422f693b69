"""A stand-in for PyTorch: empty kernels, launched through the CUDA driver."""

import ctypes

_PTX = b"""
.version 6.0
.target sm_52
.address_size 64
.visible .entry attention_kernel() { ret; }
.visible .entry mlp_kernel() { ret; }
"""


class Model:
    def __init__(self) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._context = ctypes.c_void_p()
        self._module = ctypes.c_void_p()
        self._call("cuInit", 0)
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(self._context), 0)
        self._call("cuCtxSetCurrent", self._context)
        self._call("cuModuleLoadData", ctypes.byref(self._module), _PTX)

    def launch(self, name: str, blocks: int) -> None:
        kernel = ctypes.c_void_p()
        self._call("cuCtxSetCurrent", self._context)
        self._call(
            "cuModuleGetFunction", ctypes.byref(kernel), self._module, name.encode()
        )
        self._call(
            "cuLaunchKernel", kernel, blocks, 1, 1, 128, 1, 1, 0, None, None, None
        )

    def synchronize(self) -> None:
        self._call("cuCtxSynchronize")

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(self._driver, function)(*arguments):
            raise RuntimeError(f"{function} failed with CUDA error {status}")
