"""An order of a pattern's rows in which neighbours come together, so that the sparse step finds them in the cache.

Only the threads are rearranged: no array moves, and no bit of a result changes. Cells grow from evenly spaced seeds,
and a few rounds of majority votes then draw their borders around communities.
"""

from __future__ import annotations

from smgp.hal.formats import Format
from smgp.hal.gpu.launcher import Launcher
from smgp.hal.gpu.patterns import Pattern
from smgp.hal.gpu.runtime import ABSENT, DeviceArray

CACHE_BYTES = 32 << 20  # a smaller block needs no order
_CELL = 4096  # rows
_REACH = 32768  # rows this far apart in an order still meet in the cache
_SAMPLES = 2048
_ROUNDS_PER_CHECK, _MOST_CHECKS = 8, 16
_VOTING_ROUNDS = 6
# The share of the entries that an order must bring near their rows, beyond those that already are.
_WORTHWHILE = 0.3


def local_order(launcher: Launcher, pattern: Pattern) -> DeviceArray:
    """ABSENT if the rows are as good as they lie."""
    rows = pattern.rows
    if not pattern.entries or (needed := _share_near(launcher, pattern, ABSENT) + _WORTHWHILE) > 1:
        return ABSENT
    labels, cells = _label_cells(launcher, pattern), -(-rows // _CELL) + 1
    sizes, ranks, order = launcher.scratch(cells, zeroed=True), launcher.scratch(rows), launcher.scratch(rows)
    _launch(launcher, "count_cells", rows, labels, rows, sizes, ranks)
    _launch(launcher, "start_cells", 1, sizes, cells)
    _launch(launcher, "place_rows", rows, labels, rows, sizes, ranks, order)
    return order if _share_near(launcher, pattern, ranks) >= needed else ABSENT


def _label_cells(launcher: Launcher, pattern: Pattern) -> DeviceArray:
    indptr, indices, rows, _ = pattern
    labels = launcher.scratch(rows)

    def vote(rounds: int, spreading: bool) -> DeviceArray:
        """Returns whether the last round changed a label."""
        for _ in range(rounds):
            changed = launcher.scratch(1, zeroed=True)
            _launch(launcher, "vote", rows, indptr, indices, rows, labels, int(spreading), changed)
        return changed

    _launch(launcher, "sow", rows, labels, rows, _CELL)
    for _ in range(_MOST_CHECKS):
        if not launcher.read_ints(vote(_ROUNDS_PER_CHECK, spreading=True))[0]:
            break
    vote(_VOTING_ROUNDS, spreading=False)
    return labels


def _share_near(launcher: Launcher, pattern: Pattern, ranks: DeviceArray) -> float:
    near = launcher.scratch(1, zeroed=True)
    _launch(launcher, "count_near", _SAMPLES, *pattern, ranks, _SAMPLES, _REACH, near)
    return launcher.read_ints(near)[0] / _SAMPLES


def _launch(launcher: Launcher, kernel: str, threads: int, *arguments: object) -> None:
    launcher.launch(f"ordering.{kernel}", Format.INDEX, threads, *arguments)
