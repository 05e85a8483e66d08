"""The card as a PCIe function: the configuration space that a bridge would give it."""

from __future__ import annotations

import struct

from smgp.hal.card import abi
from smgp.hal.card.layout import BAR_BYTES

_SIZE = 4096
_COMMAND, _BAR0, _CAPABILITIES = 0x04, 0x10, 0x34
_MSI, _EXPRESS = 0x40, 0x50
_MEMORY_SPACE, _BUS_MASTER = 0x2, 0x4
_ACCELERATOR_CLASS = 0x1200_0001


class ConfigSpace:
    """One 32-bit memory BAR, one 64-bit MSI vector, and a PCI Express capability."""

    def __init__(self) -> None:
        self._bytes, self._writable = bytearray(_SIZE), bytearray(_SIZE)
        struct.pack_into("<HH2xHI", self._bytes, 0, abi.VENDOR_ID, abi.DEVICE_ID, 0x10, _ACCELERATOR_CLASS)
        self._bytes[_CAPABILITIES] = _MSI
        struct.pack_into("<BBH", self._bytes, _MSI, 0x05, _EXPRESS, 0x80)
        struct.pack_into("<BBH", self._bytes, _EXPRESS, 0x10, 0, 2)
        struct.pack_into("<H", self._writable, _COMMAND, 0x0546)
        struct.pack_into("<I", self._writable, _BAR0, 2**32 - BAR_BYTES)
        struct.pack_into("<2xHQH", self._writable, _MSI, 0x1, 2**64 - 4, 0xFFFF)
        struct.pack_into("<8xH", self._writable, _EXPRESS, 0x7FFF)

    def read(self, offset: int, length: int) -> int:
        return int.from_bytes(self._bytes[offset : offset + length], "little")

    def write(self, offset: int, length: int, value: int) -> None:
        for at in range(offset, min(offset + length, _SIZE)):
            self._bytes[at] ^= (self._bytes[at] ^ value >> 8 * (at - offset)) & self._writable[at]

    @property
    def is_bus_master(self) -> bool:
        return bool(self._bytes[_COMMAND] & _BUS_MASTER)

    def bar_offset(self, address: int) -> int | None:
        offset = address - self.read(_BAR0, 4)
        return offset if self._bytes[_COMMAND] & _MEMORY_SPACE and 0 <= offset < BAR_BYTES else None

    @property
    def message(self) -> tuple[int, int] | None:
        """The address and data of an MSI, if the function may send one."""
        control, address, data = struct.unpack_from("<2xHQH", self._bytes, _MSI)
        return (address, data) if control & 1 and self.is_bus_master else None
