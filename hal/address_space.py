"""A client's word addresses: named windows onto device buffers."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from smgp.hal.descriptors import describe
from smgp.hal.device import Device
from smgp.hal.formats import Format, words_for
from smgp.hal.isa import Batch, Op, View

REGION_WORDS = 0x2000
REGIONS = {"graph": 0x0000, "hd": 0x2000, "spectral": 0x4000, "topology": 0x6000, "rewrite": 0x8000}
_REGION_AT = {base: name for name, base in REGIONS.items()}
# Other windows lie further apart than any buffer is long, so that every word of theirs has an address.
_WINDOW_WORDS = 2**40
_COPY_WORDS = 2**30


class Layout(NamedTuple):
    shape: tuple[int, ...]
    format: Format

    @property
    def words(self) -> int:
        return words_for(math.prod(self.shape), self.format)


@dataclass
class Window:
    name: str | None
    base: int
    handle: int
    words: int
    layouts: dict[int, Layout] = field(default_factory=dict)  # what was stored, by offset


class AddressSpace:
    """`moved(old, new)` is called when a window grows into another buffer."""

    def __init__(self, device: Device, moved: Callable[[int, int], None]) -> None:
        self._device = device
        self._moved = moved
        self._by_base: dict[int, Window] = {}
        self._by_name: dict[str, Window] = {}
        self._bases = itertools.count(_WINDOW_WORDS, _WINDOW_WORDS)

    def allocate(self, name: str | None, words: int) -> Window:
        """The window of this name, with at least this many words. Without a name, a new one."""
        if name is None or name not in self._by_name:
            return self.attach(name, self._device.alloc(words), words)
        self.grow(self._by_name[name], words)
        return self._by_name[name]

    def attach(self, name: str | None, handle: int, words: int) -> Window:
        """A new window that owns an existing buffer."""
        window = Window(name, REGIONS[name] if name in REGIONS else next(self._bases), handle, words)
        self._by_base[window.base] = window
        if name is not None:
            self._by_name[name] = window
        return window

    def grow(self, window: Window, words: int) -> None:
        """Make the window at least this long, keeping its contents."""
        if words <= window.words:
            return
        self._device.wait()
        old, new = window.handle, self._device.alloc(words)
        for start in range(0, window.words, _COPY_WORDS):
            count = min(_COPY_WORDS, window.words - start)
            source, target = (View(handle, start, 1, count, count, Format.INDEX) for handle in (old, new))
            self._device.execute(Batch().add(Op.COPY, describe(Op.COPY, x=source, out=target)))
        self._device.free(old)
        window.handle, window.words = new, words
        self._moved(old, new)

    def free(self, window: Window) -> None:
        self._device.free(window.handle)
        del self._by_base[window.base]
        if window.name is not None:
            del self._by_name[window.name]

    def resolve(self, address: int) -> tuple[Window, int]:
        """The window that holds an address, and the offset into it. A region opens on first use."""
        offset = address % (REGION_WORDS if address < _WINDOW_WORDS else _WINDOW_WORDS)
        base = address - offset
        if base in self._by_base:
            return self._by_base[base], int(offset)
        if base in _REGION_AT:
            return self.allocate(_REGION_AT[base], REGION_WORDS), int(offset)
        raise ValueError(f"address {address:#x} is in no buffer: it was freed or never allocated")
