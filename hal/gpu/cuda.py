"""The `cuda` device, through CuPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np

from smgp.hal.device import DeviceInfo
from smgp.hal.errors import DeviceError, DeviceMemoryError, DeviceNotFoundError
from smgp.hal.formats import NUMERIC, Array, Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.gpu.runtime import GROUP_SIZE, Event, Gemm, Kernel, Memory

try:
    import cupy
    from cupy.cuda import runtime
except ImportError as error:
    raise ImportError("CuPy is not installed; install smgpu's cuda extra (cuda12 for CUDA 12)") from error

T = TypeVar("T")
# CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I and CUBLAS_GEMM_DEFAULT, not all of which CuPy names.
_INT8, _INT32, _COMPUTE_INT32, _ANY_ALGORITHM = 3, 10, 72, -1


class CudaDevice(GpuDevice):
    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        try:
            return [_describe(index) for index in range(runtime.getDeviceCount())]
        except RuntimeError as error:
            raise DeviceNotFoundError(f"CUDA finds no GPU ({error})") from error

    def __init__(self, index: int = 0) -> None:
        super().__init__(_describe(index), CudaRuntime(index))


@cache
def _describe(index: int) -> DeviceInfo:
    properties = runtime.getDeviceProperties(index)
    return DeviceInfo(
        f"cuda:{index}" if index else "cuda",
        properties["name"].decode(),
        "gpu",
        Format.FLOAT32,
        NUMERIC,
        properties["totalGlobalMem"],
        runtime.deviceGetAttribute(runtime.cudaDevAttrClockRate, index) // 1000,
    )


@cache
def _module(source: str) -> Any:
    return cupy.RawModule(code=source)  # CuPy keeps the binaries on disk


class CudaRuntime:
    """Has its own stream, memory pool and cuBLAS handle, so the caller's CuPy settings do not reach it."""

    on_cpu = False

    def __init__(self, index: int) -> None:
        self._device = cupy.cuda.Device(index)
        with self._device:
            self._stream = cupy.cuda.Stream(non_blocking=True)
        self.multiplies_bits = not runtime.is_hip and int(self._device.compute_capability) >= 80
        self.multiplies_bytes = self.multiplies_bits
        self._pool = cupy.cuda.MemoryPool()
        self.gemm: Callable[[Gemm], None] | None = partial(self._call, self._gemm)
        self.upload_inline: Callable[[Memory, int, Array], None] | None = partial(self._call, self._upload_inline)

    def allocate(self, size: int, zeroed: bool) -> Memory:
        memory = self._call(self._pool.malloc, size)
        if zeroed:
            self._call(runtime.memsetAsync, memory.ptr, 0, size, self._stream.ptr)
        return memory

    def allocate_pinned(self, size: int) -> Array:
        pinned = self._call(cupy.cuda.PinnedMemory, size)
        return np.frombuffer(cupy.cuda.PinnedMemoryPointer(pinned, 0), np.uint8, size)

    def upload(self, memory: Memory, offset: int, pinned: Array) -> Event:
        return self._copy(memory.ptr + offset, pinned.ctypes.data, pinned.nbytes, runtime.memcpyHostToDevice)

    def download(self, memory: Memory, offset: int, pinned: Array) -> Event:
        return self._copy(pinned.ctypes.data, memory.ptr + offset, pinned.nbytes, runtime.memcpyDeviceToHost)

    def event(self) -> Event:
        event = self._call(lambda: self._stream.record(cupy.cuda.Event(disable_timing=True)))
        return lambda: bool(event.done)

    def compile(self, source: str, name: str) -> Kernel:
        function = self._call(lambda: _module(source).get_function(name).kernel)

        def launch(groups: int, arguments: Sequence[Any]) -> None:
            self._call(function, (groups,), (GROUP_SIZE,), tuple(arguments), 0, self._stream)

        return launch

    def close(self) -> None:
        if "_blas" in vars(self):
            self._call(cupy.cuda.cublas.destroy, self._blas)
        self._call(self._pool.free_all_blocks)

    @cached_property
    def _blas(self) -> int:
        return int(cupy.cuda.cublas.create())

    def _gemm(self, call: Gemm) -> None:
        blas = cupy.cuda.cublas
        factors = np.array([call.alpha, call.beta], call.format.storage)
        alpha, beta = factors.ctypes.data, factors.ctypes.data + factors.itemsize
        size = 1 if call.format.is_fixed else factors.itemsize
        a, b = [(x.memory.ptr + x.offset * size, x.stride) for x in (call.a, call.b)]
        out = call.out.memory.ptr + call.out.offset * factors.itemsize, call.out.stride
        # cuBLAS is column-major, so it is asked for the transposed product.
        shape = self._blas, int(call.transpose_b), int(call.transpose_a), call.cols, call.rows, call.terms
        single = call.format is Format.FLOAT32
        with self._stream:
            if call.format.is_fixed:
                operands = b[0], _INT8, b[1], a[0], _INT8, a[1], beta, out[0], _INT32, out[1]
                blas.gemmEx(*shape, alpha, *operands, _COMPUTE_INT32, _ANY_ALGORITHM)
            elif call.repeats == 1:
                (blas.sgemm if single else blas.dgemm)(*shape, alpha, *b, *a, beta, *out)
            else:
                batched = blas.sgemmStridedBatched if single else blas.dgemmStridedBatched
                a_step, b_step, out_step = call.steps
                batched(*shape, alpha, *b, b_step, *a, a_step, beta, *out, out_step, call.repeats)

    def _upload_inline(self, memory: Memory, offset: int, values: Array) -> None:
        # The driver takes its own copy of unpinned bytes before it returns.
        source = values.ctypes.data
        runtime.memcpyAsync(memory.ptr + offset, source, values.nbytes, runtime.memcpyHostToDevice, self._stream.ptr)

    def _copy(self, target: int, source: int, size: int, direction: int) -> Event:
        self._call(runtime.memcpyAsync, target, source, size, direction, self._stream.ptr)
        return self.event()

    def _call(self, function: Callable[..., T], *arguments: Any) -> T:
        try:
            # Switching costs as much as a launch does, and is rarely needed.
            if runtime.getDevice() == self._device.id:
                return function(*arguments)
            with self._device:
                return function(*arguments)
        except MemoryError as error:
            raise DeviceMemoryError(f"the GPU is out of memory ({error})") from error
        except RuntimeError as error:
            raise DeviceError(f"CUDA failed: {error}") from error
