"""Choosing how to launch a kernel that streams through its operands. Nothing here touches a device."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from smgp.hal.formats import Format
from smgp.hal.gpu.runtimes.base import DeviceFacts, group_sizes, widest_pack
from smgp.hal.tuning.spaces import Space
from smgp.hal.tuning.winners import Knobs, size_class


class PackConfig(NamedTuple):
    pack: int  # neighbouring elements for each thread
    group: int

    @property
    def knobs(self) -> Knobs:
        return {"PACK": self.pack, "BLOCK": self.group}


def dividing(pack: int) -> list[int]:
    """The powers of two up to this one."""
    return [1 << bit for bit in range(pack.bit_length())]


def choose(format: Format, elements: int, aligned: int, device: DeviceFacts) -> PackConfig:
    """`aligned` is the widest pack that the operands allow. Those short of the widest do not repay compiling them."""
    return PackConfig(aligned if aligned == widest_pack(format, device) else 1, device.group_size)


def _candidates(format: Format, elements: int, aligned: int, device: DeviceFacts) -> Iterator[PackConfig]:
    return (PackConfig(*each) for each in product(dividing(aligned), group_sizes(device, can_be_large=True)))


SPACE = Space(choose, _candidates, lambda elements, aligned: f"{size_class(elements)} in packs of {aligned}")
