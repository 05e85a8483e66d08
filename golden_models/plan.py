"""Which cases a device gets: those that are awkward anywhere, and those that follow from its boundaries."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from smgp.golden_models.batch_cases import batch_to_damage
from smgp.golden_models.boundaries import boundaries_of
from smgp.golden_models.case import Case, Chain, Layout, within_limits
from smgp.golden_models.cases import FLAVOURS, Drawer, cases_for, formats_of
from smgp.golden_models.chains import chain_around, repeated
from smgp.golden_models.driving import STALL_SEEDS, can_stall
from smgp.golden_models.extreme_sizes import LONG, VERY_LONG, empty_sizes, long_sizes
from smgp.golden_models.gpu_cases import gpu_cases
from smgp.golden_models.queue_cases import control_chains, faulting_chains, queued
from smgp.golden_models.sized_cases import ROW, Sizes, can_be_sized, dimensions, sized_case, work
from smgp.hal.card.layout import RING_SLOTS
from smgp.hal.device import Device
from smgp.hal.formats import WORD_BITS, Format
from smgp.hal.gpu.device import GpuDevice
from smgp.hal.isa import SIGNATURES, Flag, Op

_SMALL_CASES, _SMALL_ELEMENTS = 5, 2000
_SMALL_TREES = 60
_RANDOM_CASES = 8
_MOST_ELEMENTS = 2**17  # in one operand. This also keeps a saved case small
_FEW = 3
_WIDEST_PACK = 8
_PAST_THE_QUEUES = 259
# A card runs these, and q16.16, on logic that meets every boundary under another name, so they get every third.
_SHARE_A_SEQUENCER = Op.FILTER, Op.DISTANCES
_MOST_TREE_ELEMENTS = 2**15  # on a card, which takes several cycles for each. One awkward case is larger


class Plan:
    """The cases of one instruction in one format, for one device. The same seed gives the same cases."""

    def __init__(self, device: Device, op: Op, format: Format, seed: int = 0) -> None:
        self.op, self.format = op, format
        self._device, self._seed = device, seed
        self._boundaries = boundaries_of(device, format)
        self._rng = np.random.default_rng([seed, op, formats_of(op).index(format), 1])
        self._ordinary = Drawer(op, format, FLAVOURS[0], self._rng)
        self._dimensions = dimensions(op) if can_be_sized(op) else []

    def brief(self) -> Iterator[Chain]:
        """The conformance suite's share: the cases that are awkward anywhere, and on a card a wide one."""
        yield from self._awkward(self._seed)
        if self._dimensions and self._device.info.lanes:
            columns = "d" if "d" in self._dimensions else SIGNATURES[self.op].operands[-1].cols[0]
            yield (self._wide(columns if columns in self._dimensions else self._dimensions[0]),)

    def whole(self) -> Iterator[Chain]:
        """What `smgp diff` runs. A slow device gets the wide cases and one chain, but not every boundary."""
        yield from ((self._wide(name),) for name in self._dimensions)
        yield from self._awkward(self._seed)
        if self._dimensions:
            yield from self._chains()
        if self._device.is_slow:
            return
        if self._dimensions:
            yield from self._sized()
        if self.op is Op.EIGENPAIRS:
            yield from faulting_chains(batch_to_damage(self.format, self._rng))
        if isinstance(self._device, GpuDevice):
            for case in gpu_cases(self._ordinary, reorders_rows=not self._device.runtime.on_cpu):
                yield (_aligned(case),)

    def random(self) -> Chain:
        """One more case, with any sizes, values, shifts and layout; now and then a chain."""
        rng, signature = self._rng, SIGNATURES[self.op]
        if not self._dimensions:
            chains = list(self._awkward(int(rng.integers(2**32))))
            return chains[rng.integers(len(chains))]
        name = self._dimensions[rng.integers(len(self._dimensions))]
        sizes = self._around(name, int(np.exp(rng.uniform(0, np.log(self._edges(name)[-1] + 1)))))
        flavour = str(rng.choice(FLAVOURS)) if self.format.is_fixed else FLAVOURS[0]
        case = self._laid_out(sized_case(Drawer(self.op, self.format, flavour, rng), sizes))
        if flavour == "extreme":
            case.shift, case.scalar_shift = (
                int(rng.integers(most + 1)) for most in (signature.max_shift, signature.max_scalar_shift)
            )
        if (inputs := _inputs(case)) and not rng.integers(4):
            chain = chain_around(case, str(rng.choice(inputs)), rng)
            return chain if self._is_supported(chain) else (case,)
        return (case,)

    def _sized(self) -> Iterator[Chain]:
        is_card = bool(self._device.info.lanes)
        step = 3 if is_card and (self.format is Format.Q16_16 or self.op in _SHARE_A_SEQUENCER) else 1
        for name in self._dimensions:
            sizes = self._edges(name)
            yield from ((self._case(self._around(name, size)),) for size in sizes[(len(sizes) - 1) % step :: step])
        for _ in range(_RANDOM_CASES):
            yield self.random()
        # On a card both fixed-point formats take the same logic, so what follows needs only one of them.
        if not (is_card and self.format is Format.Q16_16):
            yield from self._empty()
            yield from self._long()
            yield from self._for_the_queue()

    def _awkward(self, seed: int) -> Iterator[Chain]:
        cases = [case for case in cases_for(self.op, self.format, seed) if self._is_supported((case,))]
        return ((case,) for case in (_small_sample(cases, seed) if self._device.is_slow else cases))

    def _chains(self) -> Iterator[Chain]:
        is_slow, strip = self._device.is_slow, self._boundaries.strip
        sizes = {name: self._scaled(name, _FEW if is_slow else strip + 1) for name in self._dimensions}
        case = self._case(self._fitted(sizes, None), complete=True)
        for name in _inputs(case)[: 1 if is_slow else None]:
            if self._is_supported(chain := chain_around(case, name, self._rng)):
                yield chain
        if self.op is Op.COPY and self.format is Format.Q8_24 and not is_slow:
            yield repeated(self._case(dict.fromkeys(self._dimensions, _FEW)), RING_SLOTS + 1)

    def _empty(self) -> Iterator[Chain]:
        for sizes in empty_sizes(self.op, _FEW):
            yield (self._case(sizes, complete=True),)

    def _long(self) -> Iterator[Chain]:
        for sizes in self._affordable(LONG + _FEW, _FEW):
            yield (self._case(sizes, complete=True),)
        for sizes in self._affordable(VERY_LONG + _FEW, 1):
            yield (replace(self._case(sizes), layouts={}),)
        if isinstance(self._device, GpuDevice) and not SIGNATURES[self.op].windowed:
            for sizes in self._affordable(LONG, _WIDEST_PACK):
                yield (_aligned(self._case(sizes, complete=True)),)

    def _affordable(self, length: int, others: int) -> Iterator[Sizes]:
        for sizes in map(self._allowed, long_sizes(self.op, length, others)):
            if SIGNATURES[self.op].windowed or work(self.op, sizes)[0] <= _MOST_ELEMENTS:
                yield sizes

    def _for_the_queue(self) -> Iterator[Chain]:
        if self.op is Op.COPY and self.format is Format.Q8_24:
            yield from control_chains()
        sizes = {name: self._scaled(name, self._boundaries.wide) for name in self._dimensions}
        sizes |= {"e": _FEW * sizes["n"], ROW: 0} if ROW in sizes else {}
        case = replace(self._case(self._fitted(sizes, None), complete=True), in_place=None)
        yield (queued(case, flags=Flag.DONE_IRQ, restart=True),)

        if self.op in (Op.EXTEND, Op.FILTER):
            sizes |= {"m": _FEW, "p": _FEW, "c": _FEW * sizes["e"]}  # a full output would end them before the damage
        sources = [self._case(self._allowed(sizes | {"w": _FEW} if "w" in sizes else sizes), complete=True)]
        if SIGNATURES[self.op].converts:
            sources = [case for (case,) in self._awkward(self._seed)]
        for source in sources:
            yield from faulting_chains(source)

        if can_stall(self._device):
            for name in self._dimensions:
                size = min(self._scaled(name, _PAST_THE_QUEUES), self._edges(name)[-1])
                case = self._case(self._around(name, size), complete=True)
                yield (queued(case, stalls=int(self._rng.integers(STALL_SEEDS))),)
            if self.op is Op.SPANNING_TREE:
                # Only a small tree reads a node soon after storing it, and few of its writes are answered late.
                seed, small = int(self._rng.integers(STALL_SEEDS)), dict.fromkeys(self._dimensions, 5)
                yield tuple(queued(self._case(small, complete=True), stalls=seed) for _ in range(_SMALL_TREES))
            if self.op in (Op.COPY, Op.SPARSE_STEP):
                for sizes in self._affordable(LONG + _FEW, _FEW):
                    yield (queued(self._case(sizes), stalls=int(self._rng.integers(STALL_SEEDS))),)

    def _is_supported(self, chain: Chain) -> bool:
        supports = self._device.info.supports
        return all(supports(case.op, case.format_of(name)) for case in chain for name in case.arrays)

    def _wide(self, name: str) -> Case:
        sizes = dict.fromkeys(self._dimensions, _FEW) | ({"e": 3 * _FEW, ROW: 0} if ROW in self._dimensions else {})
        sizes[name] = self._scaled(name, self._boundaries.wide)
        return self._case(self._allowed(sizes), complete=True)

    def _case(self, sizes: Sizes, complete: bool = False) -> Case:
        return self._laid_out(sized_case(self._ordinary, sizes, complete))

    def _scaled(self, name: str, words: int) -> int:
        """The size of a dimension that takes this many words. Rows of bits leave a part of their last word unused."""
        return words * WORD_BITS - 5 if name == "d" else words

    def _edges(self, name: str) -> list[int]:
        """Each boundary and its two neighbours, as far as the instruction and the size of a case allow."""
        boundaries = set(self._boundaries.sizes)
        if name == "d":
            boundaries = {WORD_BITS * size for size in (1, *boundaries)}
        sizes = {boundary + step for boundary in boundaries for step in (-1, 0, 1)}
        least = self._allowed(dict.fromkeys(self._dimensions, 1))
        allowed = SIGNATURES[self.op].sizes.get(name, range(1, max(sizes) + 1))
        most = _MOST_TREE_ELEMENTS if self.op is Op.SPANNING_TREE and self._device.info.lanes else _MOST_ELEMENTS
        return sorted(s for s in sizes if s in allowed and work(self.op, least | {name: s})[0] <= most)

    def _around(self, name: str, size: int) -> Sizes:
        """One size is given. The others are small or at boundaries too."""
        choices = [1, 2, _FEW, 5, 7, *(size + step for size in self._boundaries.sizes[:5] for step in (-1, 0, 1))]
        sizes = {other: self._scaled(other, max(1, int(self._rng.choice(choices)))) for other in self._dimensions}
        if ROW in sizes:
            sizes |= {ROW: 0, "e": (size if name == "n" else sizes["n"]) * int(self._rng.integers(1, 6))}
        return self._fitted(sizes | {name: size}, name)

    def _fitted(self, sizes: Sizes, kept: str | None) -> Sizes:
        """Halve the largest size other than `kept` until the device can afford the case."""
        sizes = self._allowed(sizes)
        while others := [name for name in sizes if name != kept and sizes[name] > self._scaled(name, _FEW)]:
            elements, products = work(self.op, sizes)
            if elements <= self._boundaries.elements and products <= self._boundaries.products:
                break
            largest = max(others, key=lambda name: sizes[name] / self._scaled(name, 1))
            sizes[largest] = sizes[largest] // 2 + 1
        return self._allowed(sizes)

    def _allowed(self, sizes: Sizes) -> Sizes:
        return within_limits(SIGNATURES[self.op], sizes)

    def _laid_out(self, case: Case) -> Case:
        """All operands are tight, or all have aligned rows, or each has an offset and a stride of its own."""
        style, strip = self._rng.integers(4), self._boundaries.strip
        for name, array in case.arrays.items():
            drawn = Layout(int(self._rng.integers(WORD_BITS + 2)), int(self._rng.integers(strip + 2)))
            case.layouts[name] = (Layout(), Layout(0, -array.shape[1] % strip), drawn, drawn)[style]
        return replace(case, padded=False)


def _aligned(case: Case) -> Case:
    """Each row starts on a pack, and there is a gap after it."""
    gaps = {name: _WIDEST_PACK + -array.shape[1] % _WIDEST_PACK for name, array in case.arrays.items()}
    return replace(case, layouts={name: Layout(0, gap) for name, gap in gaps.items()})


def _inputs(case: Case) -> list[str]:
    return [o.name for o in SIGNATURES[case.op].operands if not o.written and o.name in case.arrays]


def _small_sample(cases: list[Case], seed: int) -> list[Case]:
    """A few small cases, spread over the list so that ordinary, tying and extreme values all appear."""
    small = [case for case in cases if sum(array.size for array in case.arrays.values()) <= _SMALL_ELEMENTS]
    rng = np.random.default_rng(seed)
    return [small[rng.choice(group)] for group in np.array_split(range(len(small)), _SMALL_CASES) if len(group)]
