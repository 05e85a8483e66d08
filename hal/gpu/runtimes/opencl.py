"""The `opencl` device, through pyopencl."""

from __future__ import annotations

import logging
import math
import operator
import os
import sqlite3
import time
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial, wraps
from typing import Any, ParamSpec, TypeVar

import numpy as np

from smgp.hal import forks
from smgp.hal.device import DeviceInfo
from smgp.hal.errors import CompileError, DeviceError, DeviceMemoryError, DeviceNotFoundError
from smgp.hal.formats import NUMERIC, Array, Format
from smgp.hal.gpu.device import GpuDevice, gpu_ops
from smgp.hal.gpu.runtimes import kernel_caches
from smgp.hal.gpu.runtimes.base import GROUP_SIZE, Event, Gemm, Kernel, Launch, Memory, Stamp

if not kernel_caches.is_writable(kernel_caches.user_cache() / "pytools"):
    os.environ["PYOPENCL_NO_CACHE"] = "1"  # pyopencl reads it when it is imported

import pyopencl as cl
import pyopencl.tools

P = ParamSpec("P")
T = TypeVar("T")
_POCL = "Portable Computing Language"
_FIRST_ANSWER_SECONDS = 10
_LLVMPIPE_LOOP_LIMIT = 65_535

_log = logging.getLogger("smgp")
_stuck: list[object] = []  # releasing a queue would wait for its work


class OpenCLDevice(GpuDevice):
    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        return [_describe(index, device) for index, device in enumerate(_devices())]

    def __init__(self, index: int = 0) -> None:
        forks.require_not_inherited("OpenCL")
        super().__init__(self.discover()[index], OpenCLRuntime(_devices()[index]))


def _is_cpu(device: Any) -> bool:
    return bool(device.type & cl.device_type.CPU)


def _is_llvmpipe(device: Any) -> bool:
    """Mesa's emulation of a GPU on the CPU, which cuts a thread's loops short."""
    return bool(device.name.startswith("llvmpipe"))


@cache
def _devices() -> list[Any]:
    """GPUs first and emulated ones last, so that plain `opencl` is the fastest."""
    kernel_caches.redirect_if_unwritable("POCL_CACHE_DIR", kernel_caches.pocl_cache())
    platforms, devices = [], []
    with suppress(cl.Error):
        platforms = cl.get_platforms()
    for platform in platforms:
        with suppress(cl.Error):  # one broken driver must not hide the others
            devices += platform.get_devices()
    if not devices:
        raise DeviceNotFoundError(_why_no_device([platform.name for platform in platforms]))
    forks.note_started("OpenCL")
    return sorted(devices, key=lambda device: (_is_llvmpipe(device), _is_cpu(device)))


def _why_no_device(platforms: list[str]) -> str:
    if _POCL in platforms and not kernel_caches.is_writable(folder := kernel_caches.pocl_cache()):
        return f"PoCL cannot write its cache, {folder}; set POCL_CACHE_DIR to a folder that it can write"
    found = f"OpenCL's drivers ({', '.join(platforms)}) find no device" if platforms else "OpenCL has no driver"
    return f"{found}; install your GPU's driver, or pocl-opencl-icd for the CPU"


def _describe(index: int, device: Any) -> DeviceInfo:
    return DeviceInfo(
        f"opencl:{index}" if index else "opencl",
        f"{device.name.strip()} ({device.platform.name})",
        "cpu" if _is_cpu(device) else "gpu",
        Format.FLOAT32,
        tuple(f for f in NUMERIC if f is not Format.FLOAT64 or "cl_khr_fp64" in device.extensions),
        device.global_mem_size,
        device.max_clock_frequency,
        ops=gpu_ops(),
        driver=device.driver_version,
        largest_buffer_bytes=device.max_mem_alloc_size,
    )


@cache
def _context(device: Any) -> Any:
    if device.platform.name == _POCL:
        kernel_caches.drop_truncated_pocl_files()
    if _is_llvmpipe(device):
        _log.warning(
            f"warning: Mesa's llvmpipe ends a thread's loops after {_LLVMPIPE_LOOP_LIMIT:,} turns, so large inputs, "
            "such as a node with that many edges, get wrong results on it. PoCL has no such limit"
        )
    context = cl.Context([device])
    _require_answer(context)
    return context


def _require_answer(context: Any) -> None:
    """Other code may have started the driver before a fork. The only sign is that its commands never run."""
    queue, buffer = cl.CommandQueue(context), cl.Buffer(context, cl.mem_flags.READ_WRITE, 4)
    event = cl.enqueue_fill_buffer(queue, buffer, np.uint32(0), 0, 4)
    queue.flush()
    deadline = time.monotonic() + _FIRST_ANSWER_SECONDS
    while _status(event) > cl.command_execution_status.COMPLETE:
        if time.monotonic() > deadline:
            _stuck.append((queue, buffer, event))
            raise DeviceError(
                f"OpenCL ran no command in {_FIRST_ANSWER_SECONDS} s. If this process was forked from one that had "
                f"used OpenCL, {forks.USE_SPAWN}"
            )
        time.sleep(1e-4)


@cache
def _program(device: Any, source: str) -> Any:
    with warnings.catch_warnings():
        # Some compilers always write to the build log, which pyopencl then reports.
        warnings.simplefilter("ignore", cl.CompilerWarning)
        # PoCL also counts its warnings on stderr.
        options = ["-w"] if _is_cpu(device) else []
        # Drivers keep binaries on disk themselves. pyopencl's own cache has a lock file, which Ctrl-C can leave behind.
        return cl.Program(_context(device), source).build(options, cache_dir=False)


def _argument_type(argument: Any) -> Any:
    return np.int64 if isinstance(argument, int) else type(argument) if np.isscalar(argument) else None


def _raising_ours(function: Callable[P, T]) -> Callable[P, T]:
    """Turn pyopencl's errors into DeviceError. After a kernel's fault, any later call may be the one to fail."""

    @wraps(function)
    def guarded(*arguments: P.args, **options: P.kwargs) -> T:
        try:
            return function(*arguments, **options)
        except cl.Error as error:
            raise DeviceError(f"OpenCL failed: {error}") from error

    return guarded


@_raising_ours
def _status(event: Any) -> int:
    return int(event.command_execution_status)


class OpenCLRuntime:
    language = "opencl"
    multiplies_bits = multiplies_bytes = False
    gemm: Callable[[Gemm], None] | None = None
    upload_inline: Callable[[Memory, int, Array], None] | None = None

    @_raising_ours
    def __init__(self, device: Any) -> None:
        self.on_cpu = _is_cpu(device) and not _is_llvmpipe(device)  # the kernels for GPUs have short loops
        self._largest_buffer = device.max_mem_alloc_size
        most_threads = min(GROUP_SIZE, device.max_work_group_size, device.max_work_item_sizes[0])
        self.group_size: int = 1 << most_threads.bit_length() - 1
        # For a GPU, drivers report the first-level cache here, and OpenCL has no query for the last level.
        self.cache_bytes = int(device.global_mem_cache_size) if self.on_cpu else 0
        self._device = device
        self._queue = cl.CommandQueue(_context(device))
        self._allocate_exactly = pyopencl.tools.ImmediateAllocator(self._queue)
        self._pool = pyopencl.tools.MemoryPool(self._allocate_exactly)

    def allocate(self, size: int, zeroed: bool) -> Memory:
        try:
            # The pool rounds sizes up, which near the device's limit would pass it.
            is_pooled = self._pool.alloc_size(self._pool.bin_number(size)) <= self._largest_buffer
            memory = self._pool.allocate(size) if is_pooled else self._allocate_exactly(size)
            if zeroed:
                cl.enqueue_fill_buffer(self._queue, memory, np.uint32(0), 0, size)
        except cl.Error as error:
            raise DeviceMemoryError(
                f"OpenCL is out of memory for a buffer of {size / 1e6:,.0f} MB; this device's largest is "
                f"{self._largest_buffer / 1e6:,.0f} MB ({error})"
            ) from error
        return memory

    def allocate_pinned(self, size: int) -> Array:
        try:
            buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE | cl.mem_flags.ALLOC_HOST_PTR, size)
            # Mapping blocks, so it has a queue of its own rather than wait for running kernels.
            queue = cl.CommandQueue(self._queue.context)
            pinned, _ = cl.enqueue_map_buffer(queue, buffer, cl.map_flags.READ | cl.map_flags.WRITE, 0, size, "u1")
        except cl.Error as error:
            raise DeviceMemoryError(f"OpenCL cannot pin {size / 1e6:,.0f} MB of host memory") from error
        return np.asarray(pinned)

    @_raising_ours
    def upload(self, memory: Memory, offset: int, pinned: Array) -> Event:
        return self._watch(cl.enqueue_copy(self._queue, memory, pinned, dst_offset=offset, is_blocking=False))

    @_raising_ours
    def download(self, memory: Memory, offset: int, pinned: Array) -> Event:
        return self._watch(cl.enqueue_copy(self._queue, pinned, memory, src_offset=offset, is_blocking=False))

    @_raising_ours
    def event(self) -> Event:
        return self._watch(cl.enqueue_marker(self._queue))

    @_raising_ours
    def stamp(self) -> Stamp:
        # Profiling slows every command, so the queue does without until it is needed.
        profiling = cl.command_queue_properties.PROFILING_ENABLE
        if not self._queue.properties & profiling:
            self._queue.finish()
            self._queue = cl.CommandQueue(self._queue.context, properties=profiling)
        return cl.enqueue_marker(self._queue)

    @_raising_ours
    def milliseconds_between(self, start: Stamp, end: Stamp) -> float:
        end.wait()
        return float(end.profile.end - start.profile.end) / 1e6

    def build(self, source: str, name: str, shared_bytes: int = 0) -> Kernel:
        if shared_bytes:
            raise ValueError("dynamic shared memory is for CUDA kernels; in OpenCL give the array a size")
        try:
            kernel = cl.Kernel(_program(self._device, source), name)
        except cl.Error as error:
            raise CompileError(str(error)) from error
        except (OSError, sqlite3.Error) as error:
            raise DeviceError(
                f"pyopencl cannot use its cache, the folder pytools in your cache folder ({error}); delete that "
                "folder, or set PYOPENCL_NO_CACHE=1"
            ) from error
        typed = False

        def launch(threads: tuple[int, ...], block: tuple[int, ...], arguments: Sequence[Any]) -> None:
            try:
                kernel(self._queue, threads, block, *arguments)
            except cl.Error as error:
                most = kernel.get_work_group_info(cl.kernel_work_group_info.WORK_GROUP_SIZE, self._device)
                cause = f"it has groups of {math.prod(block)} threads, and the device allows it {most}"
                raise DeviceError(f"OpenCL failed in {name}: {cause if math.prod(block) > most else error}") from error

        def start(grid: tuple[int, ...], block: tuple[int, ...], arguments: Sequence[Any]) -> Launch:
            nonlocal typed
            if not typed:
                kernel.set_scalar_arg_dtypes([_argument_type(argument) for argument in arguments])
                typed = True
            again = partial(launch, tuple(map(operator.mul, grid, block)), block, arguments)
            again()
            return again

        return start

    def release_pool(self) -> None:
        self._pool.free_held()

    def close(self) -> None:
        self._pool.stop_holding()

    def _watch(self, event: Any) -> Event:
        self._queue.flush()

        def finished() -> bool:
            status = _status(event)
            if status < 0:
                raise DeviceError(f"OpenCL failed with status {status}")
            return bool(status == cl.command_execution_status.COMPLETE)

        return finished
