"""The `sim` device: the RTL compiled to a library, with memory models and a clock loop around it."""

from __future__ import annotations

import mmap
from contextlib import closing
from dataclasses import replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
from cffi import FFI

from smgp.hal.device import DeviceInfo
from smgp.hal.errors import DeviceError, DeviceMemoryError
from smgp.hal.formats import WORD_BYTES, Array
from smgp.sim import cxxrtl
from smgp.sim.card import SimulatedCard
from smgp.sim.compiler import find_compiler
from smgp.sim.probes import first_broken_rule
from smgp.sim.settings import Settings
from smgp.sim.tracing.options import TraceOptions
from smgp.sim.tracing.recorder import Recorder
from smgp.sim.tracing.signals import SignalTable
from smgp.sim.tracing.tracer import Tracer

_MAP_NORESERVE = 0x4000  # Linux's; `mmap` names it only from Python 3.13 on

_ffi = FFI()
_ffi.cdef("""
    typedef struct { uint8_t *bytes; uint64_t base, size; const void *timing; } smgpu_memory;
    void *smgpu_open(smgpu_memory device, smgpu_memory host, int64_t stall_seed);
    void smgpu_close(void *bench);
    int64_t smgpu_read(void *bench, uint32_t offset);
    int smgpu_write(void *bench, uint32_t offset, uint32_t word);
    uint64_t smgpu_run(void *bench, uint64_t cycles, bool until_interrupt);
    uint64_t smgpu_interrupts(void *bench);
    void smgpu_allow_dma(void *bench, bool allowed);
    const void *smgpu_card(void *bench);
    void smgpu_observe(void *bench, void *observer, void *context);
    extern const uint32_t smgpu_probe_offsets[];
    void smgpu_settle(void *card);
""")


@cache
def _load(library: Path) -> Any:
    return _ffi.dlopen(str(library))


def _reserve(mib: int) -> mmap.mmap:
    """Reserve address space. A page takes real memory only once it is touched."""
    try:
        return mmap.mmap(-1, mib << 20, flags=mmap.MAP_PRIVATE | _MAP_NORESERVE)
    except OSError as error:
        raise DeviceMemoryError(f"sim needs {mib} MiB of address space for the card's memory: {error}") from None


class _CompiledProbes:
    """The Probes of a compiled card. They are members of its C++ object, and are read where they lie."""

    def __init__(self, library: Path, bench: Any) -> None:
        self._path, self._library, self._bench = library, _load(library), bench

    @cached_property
    def table(self) -> SignalTable:
        return SignalTable.load(self._path.parent)

    @cached_property
    def _addresses(self) -> list[Any]:
        card = _ffi.cast("const char *", self._library.smgpu_card(self._bench))
        return [
            _ffi.cast("const uint32_t *", card + self._library.smgpu_probe_offsets[number]) + word
            for number, probe in enumerate(self.table.probes)
            for word in range(probe.words)
        ]

    def registers(self) -> Array:
        return np.array([address[0] for address in self._addresses], np.uint32)

    def attach(self, recorder: Recorder) -> None:
        settle = _ffi.addressof(_load(cxxrtl.settling_library(self._path)), "smgpu_settle")
        observer = recorder.observer(self._addresses, settle, self._library.smgpu_card(self._bench))
        self._library.smgpu_observe(self._bench, *observer)

    def detach(self) -> None:
        self._library.smgpu_observe(self._bench, _ffi.NULL, _ffi.NULL)


class CompiledLink:
    """The Link to a card that is simulated by a library in this process."""

    # Above 4 GiB, so that the high word of a bus address is exercised too.
    host_address = 0x5_FFF0_0000
    host_words = 2**20
    slice_cycles = 20_000

    def __init__(self, settings: Settings, guest_ram: mmap.mmap | None = None) -> None:
        """If `guest_ram` is given, the card uses it as host memory, starting at bus address 0."""
        trace = TraceOptions.from_environment(settings.trace)
        library = cxxrtl.library(settings.config)
        self._library = _load(library)
        self._device_memory = _reserve(settings.config.memory_mib)
        self._host = np.zeros(self.host_words, np.uint32) if guest_ram is None else np.frombuffer(guest_ram, np.uint32)
        if guest_ram is not None:
            self.host_address, self.host_words = 0, len(self._host)
        device_timing, host_timing = map(_ffi.from_buffer, settings.packed_timings())
        bench = self._library.smgpu_open(
            [_ffi.from_buffer("uint8_t[]", self._device_memory), 0, len(self._device_memory), device_timing],
            [_ffi.from_buffer("uint8_t[]", self._host), self.host_address, self.host_words * WORD_BYTES, host_timing],
            -1 if settings.stall_seed is None else settings.stall_seed,
        )
        self._bench = _ffi.gc(bench, self._library.smgpu_close)
        self.tracer = Tracer(_CompiledProbes(library, self._bench))
        if trace:
            self.tracer.start(trace)

    def read_register(self, offset: int) -> int:
        word: int = self._library.smgpu_read(self._bench, offset)
        if word < 0:
            raise DeviceError(f"the card did not answer a read of register {offset:#x}")
        return word

    def write_register(self, offset: int, value: int) -> None:
        if self._library.smgpu_write(self._bench, offset, value) < 0:
            raise DeviceError(f"the card did not answer a write to register {offset:#x}")

    def read_host(self, offset: int, count: int) -> Array:
        return self._host[offset : offset + count].copy()

    def write_host(self, offset: int, words: Array) -> None:
        self._host[offset : offset + len(words)] = words

    def run(self, cycles: int) -> int:
        return int(self._library.smgpu_run(self._bench, cycles, True))

    def run_for(self, cycles: int) -> None:
        self._library.smgpu_run(self._bench, cycles, False)

    def interrupts(self) -> int:
        """How often the interrupt line has risen."""
        return int(self._library.smgpu_interrupts(self._bench))

    def allow_dma(self, allowed: bool) -> None:
        """Turn bus mastering on or off. While it is off, the card's accesses to host memory get error responses."""
        self._library.smgpu_allow_dma(self._bench, allowed)

    def close(self) -> None:
        try:
            self.tracer.stop()
        finally:
            _ffi.release(self._bench)
            self._device_memory.close()


class SimDevice(SimulatedCard):
    """The card's RTL, compiled to C++ on first use and run in this process."""

    @classmethod
    def discover(cls) -> list[DeviceInfo]:
        find_compiler()
        return [Settings.from_environment().describe("sim", "compiled RTL")]

    def __init__(self, index: int = 0, settings: Settings | None = None) -> None:
        settings = settings or Settings.from_environment()
        super().__init__(settings.describe("sim", "compiled RTL"), CompiledLink(settings), settings)

    def broken_rule(self) -> str | None:
        """For the diff: what a fresh card of this kind does wrong on its bus, or at the end of its memory."""
        with closing(SimDevice(settings=replace(self.settings, trace=None))) as twin:
            assert isinstance(twin._link, CompiledLink)
            return first_broken_rule(twin, twin._link, twin._link.allow_dma)
