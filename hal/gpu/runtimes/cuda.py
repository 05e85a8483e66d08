"""The `cuda` device, through CuPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import Any, TypeVar

import numpy as np

from smgp.hal import forks
from smgp.hal.device import DeviceInfo
from smgp.hal.errors import CompileError, DeviceError, DeviceMemoryError, DeviceNotFoundError
from smgp.hal.formats import NUMERIC, WORD_BYTES, Array, Format
from smgp.hal.gpu.device import GpuDevice, gpu_ops
from smgp.hal.gpu.runtimes import kernel_caches
from smgp.hal.gpu.runtimes.base import GROUP_SIZE, Event, Gemm, Kernel, Launch, Memory, Stamp
from smgp.hal.gpu.runtimes.parameters import Parameters

kernel_caches.redirect_if_unwritable("CUPY_CACHE_DIR", kernel_caches.cupy_cache())

try:
    import cupy
    from cupy.cuda import driver, runtime
except ImportError as error:
    raise ImportError("CuPy is not installed; install smgpu's cuda extra (cuda12 for CUDA 12)") from error

T = TypeVar("T")
# CUDA_R_8I, CUDA_R_32I, CUBLAS_COMPUTE_32I and CUBLAS_GEMM_DEFAULT, not all of which CuPy names.
_INT8, _INT32, _COMPUTE_INT32, _ANY_ALGORITHM = 3, 10, 72, -1
_SUCCESS, _INITIALIZATION_ERROR, _NOT_READY = 0, 3, 600  # status codes, the same in CUDA and HIP
_ALIGNMENT = 16  # of the kernels' widest loads


class CudaDevice(GpuDevice):
    platform = "cuda"
    _runtime: CudaRuntime

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        if (build := "hip" if runtime.is_hip else "cuda") != cls.platform:
            raise DeviceNotFoundError(f"the installed CuPy is built for {build}, not for {cls.platform}")
        return [_describe(cls.platform, index) for index in range(_device_count(cls.platform))]

    def __init__(self, index: int = 0) -> None:
        forks.require_not_inherited(self.platform.upper())
        super().__init__(_describe(self.platform, index), CudaRuntime(index))
        self._shared: set[int] = set()

    def share(self, array: Any) -> int:
        """A handle onto the memory of a DLPack array. Our work follows its producer's; wait before freeing it."""
        self._require_open()
        shared = self._runtime.borrow(array)
        if not shared.flags.c_contiguous or shared.data.ptr % _ALIGNMENT or shared.nbytes % WORD_BYTES:
            raise ValueError(f"a shared array must be whole words in a row, aligned to {_ALIGNMENT} bytes")
        handle = self._handle_for(shared.data, shared.nbytes // WORD_BYTES)
        self._shared.add(handle)
        return handle

    def _write(self, handle: int, offset: int, words: Array) -> None:
        super()._write(handle, offset, words)
        # No fence covers an upload, and the array's owner reads it in another stream.
        if handle in self._shared:
            self._await(self._runtime.event(), lambda: "a transfer")

    def _free(self, handle: int) -> None:
        self._shared.discard(handle)
        super()._free(handle)


@cache
def _device_count(platform: str) -> int:
    try:
        count = int(runtime.getDeviceCount())
    except RuntimeError as error:
        problem = f"{platform.upper()} finds no GPU ({error})"
        if getattr(error, "status", None) == _INITIALIZATION_ERROR:
            problem += f". If this process was forked from one that had used the GPU, {forks.USE_SPAWN}"
        raise DeviceNotFoundError(problem) from error
    forks.note_started(platform.upper())
    return count


def _has_finished(event: Any) -> bool:
    """CuPy's `Event.done` is false after a kernel's fault too, so a wait would take the fault for slow work."""
    status = runtime.eventQuery(event.ptr)
    if status not in (_SUCCESS, _NOT_READY):
        raise DeviceError(f"CUDA failed: {runtime.CUDARuntimeError(status)}; only a new process can use the GPU again")
    return bool(status == _SUCCESS)


@cache
def _describe(platform: str, index: int) -> DeviceInfo:
    properties = runtime.getDeviceProperties(index)
    return DeviceInfo(
        f"{platform}:{index}" if index else platform,
        properties["name"].decode(),
        "gpu",
        Format.FLOAT32,
        NUMERIC,
        properties["totalGlobalMem"],
        runtime.deviceGetAttribute(runtime.cudaDevAttrClockRate, index) // 1000,
        ops=gpu_ops(),
        driver=f"{runtime.driverGetVersion()}, CuPy {cupy.__version__}",
    )


@cache
def _module(source: str, *instances: str) -> Any:
    """CuPy keeps the binaries on disk. Instances of templates must be named before compiling."""
    return cupy.RawModule(code=source, name_expressions=instances or None)


class CudaRuntime:
    """Has its own stream, memory pool and cuBLAS handle, so the caller's CuPy settings do not reach it."""

    language = "cuda"
    on_cpu = False
    group_size = GROUP_SIZE

    def __init__(self, index: int) -> None:
        self._device = cupy.cuda.Device(index)
        with self._device:
            self._stream = cupy.cuda.Stream(non_blocking=True)
        self.cache_bytes = int(runtime.getDeviceProperties(index)["l2CacheSize"])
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
        return partial(_has_finished, event)

    def stamp(self) -> Stamp:
        return self._call(self._stream.record, self._call(cupy.cuda.Event))

    def milliseconds_between(self, start: Stamp, end: Stamp) -> float:
        self._call(end.synchronize)
        return float(self._call(cupy.cuda.get_elapsed_time, start, end))

    def build(self, source: str, name: str, shared_bytes: int = 0) -> Kernel:
        def load() -> Any:
            kernel = (_module(source, name) if "<" in name else _module(source)).get_function(name)
            # Past 48 KB in all a kernel must ask. Earlier builds share the function, so its limit never goes down.
            if shared_bytes and shared_bytes > kernel.max_dynamic_shared_size_bytes:
                kernel.max_dynamic_shared_size_bytes = shared_bytes
            return kernel.kernel

        try:
            function = self._call(load)
        except cupy.cuda.compiler.CompileException as error:
            raise CompileError(str(error)) from error
        except OSError as error:
            raise DeviceError(f"CuPy cannot compile ({error}); if that is its cache, set CUPY_CACHE_DIR") from error
        parameters = None

        # CuPy's own launch converts each argument every time, which takes longer than a small kernel runs.
        def start(grid: tuple[int, ...], block: tuple[int, ...], arguments: Sequence[Any]) -> Launch:
            nonlocal parameters
            table = parameters = parameters or Parameters(arguments)
            shape, packed = (*(*grid, 1, 1)[:3], *(*block, 1, 1)[:3], shared_bytes), table.pack(arguments)

            def launch(kept_alive: Sequence[Any] = arguments) -> None:
                self._call(driver.launchKernel, function.ptr, *shape, self._stream.ptr, table.load(packed), 0)

            launch()
            return launch

        return start

    def borrow(self, array: Any) -> Any:
        """A CuPy array on the same memory, which is safe to use in our stream."""
        if array.__dlpack_device__()[1] != self._device.id:
            raise ValueError(f"the array is not on GPU {self._device.id}")
        with self._device, self._stream:
            return cupy.from_dlpack(array)

    @property
    def stream(self) -> Any:
        """CuPy's, for work that another library launches among ours."""
        return self._stream

    def release_pool(self) -> None:
        self._call(self._pool.free_all_blocks)

    def close(self) -> None:
        with suppress(DeviceError):  # after a kernel's fault every call fails, and the fault has been reported
            if "_blas" in vars(self):
                self._call(cupy.cuda.cublas.destroy, self._blas)
            self.release_pool()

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
