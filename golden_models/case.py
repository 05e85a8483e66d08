"""One instruction with all its data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import NamedTuple

from smgp.hal.formats import Array, Format
from smgp.hal.isa import SIGNATURES, Op, Operand, Signature
from smgp.hal.window import Window


class Layout(NamedTuple):
    """Where an operand lies in its buffer, in stored elements: numbers, or words of bits."""

    offset: int = 0  # from an aligned address to the first element
    gap: int = 0  # from the end of one row to the start of the next


class Queueing(NamedTuple):
    """What the queue meets when it runs a case."""

    flags: int = 0  # of the instruction
    before: tuple[int, ...] = ()  # instruction words that are queued just ahead of it
    stops: bool = False  # the queue must fault or halt here, and is then reset
    restart: bool = False  # the device is reset soon after the start, and the chain runs again
    stalls: int | None = None  # on a simulator, the seed of pauses in its memories
    probes: bool = False  # on `sim`, the rules that no result shows are checked too

    def __str__(self) -> str:
        words = [f"after the word {word:#010x}" for word in self.before]
        remarks = {
            f"flags {self.flags:#x}": self.flags,
            "must stop the queue": self.stops,
            "run again after an early reset": self.restart,
            f"stall seed {self.stalls}": self.stalls is not None,
            "with probes": self.probes,
        }
        return ", ".join([*words, *(remark for remark, applies in remarks.items() if applies)])


@dataclass
class Case:
    """`arrays` hold stored elements, outputs included. `padded` gives an odd offset and stride to all of them."""

    op: Op
    format: Format
    arrays: dict[str, Array]
    scalars: tuple[float, ...] = ()
    shift: int = 0
    scalar_shift: int = 0
    options: frozenset[str] = frozenset()
    seed: int = 0
    formats: dict[str, Format] = field(default_factory=dict)  # of arrays that are not in `format`
    padded: bool = False
    in_place: str | None = None  # the input that shares out's memory
    bits: dict[str, int] = field(default_factory=dict)  # the columns of packed arrays, whose spare words are padding
    window: Window | None = None
    layouts: dict[str, Layout] = field(default_factory=dict)  # these take precedence over `padded`
    fed: str | None = None  # in a chain, the input that is the `out` of the case before
    queueing: Queueing = field(default_factory=Queueing)

    def format_of(self, name: str) -> Format:
        """The format of one operand."""
        return self.formats.get(name, self.format)

    def layout_of(self, name: str) -> Layout:
        """The layout of one operand."""
        return self.layouts.get(name, Layout(3, 3) if self.padded else Layout())

    def shape(self, name: str) -> tuple[int, int]:
        """An operand's rows and columns. The columns of a packed array are bits."""
        rows, cols = self.arrays[name].shape
        return rows, self.bits[name] if self.format_of(name) is Format.BITS else cols

    def __str__(self) -> str:
        shapes = ", ".join(f"{name} {array.shape}" for name, array in self.arrays.items())
        details = " ".join([*sorted(self.options), f"shift {self.shift}"])
        if not SIGNATURES[self.op].takes_numbers:
            details = f"bits {self.bits}, scalars {self.scalars}"
        if self.window:
            details += f", {self.window}"
        if queueing := str(self.queueing):
            details += f", {queueing}"
        return f"{self.op.label} in {self.format}: {shapes}, {details}"


# Cases that run in order under one fence. Most chains are a single case.
Chain = tuple[Case, ...]


def size_letters(signature: Signature) -> list[str]:
    """The letters in the operands' shapes, in the order in which they first appear."""
    sizes = (size for operand in signature.operands for size in (operand.rows, operand.cols))
    return list(dict.fromkeys(size[0] for size in sizes if not size.isdigit()))


def within_limits(signature: Signature, sizes: dict[str, int]) -> dict[str, int]:
    """Each size moved to the nearest that the instruction allows."""
    return sizes | {letter: min(max(sizes[letter], span[0]), span[-1]) for letter, span in signature.sizes.items()}


def shape_of(operand: Operand, sizes: dict[str, int]) -> tuple[int, int]:
    """An operand's rows and columns, given the size of each letter."""
    rows, cols = (
        sum(int(term) if term.isdigit() else sizes[term] for term in size.split("+"))
        for size in (operand.rows, operand.cols)
    )
    return rows, cols
