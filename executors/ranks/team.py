"""The processes that work on one problem. Every method is collective: all of them must call it, in the same order."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, TypeVar

import numpy as np

from smgp.hal.formats import Array

T = TypeVar("T")


class Team:
    """A process on its own. `MpiTeam` is the same for several."""

    rank, size = 0, 1
    rank_on_host, size_on_host = 0, 1

    def __reduce__(self) -> Any:
        return "ALONE"

    def together(self) -> AbstractContextManager[object]:
        """All other methods are called within this, which may nest. An error on one rank is then raised on all."""
        return nullcontext()

    def sum(self, values: Any) -> Any:
        """Of a number, or of each element of an array, over the ranks."""
        return values

    def max(self, values: Any) -> Any:
        return values

    def min(self, values: Any) -> Any:
        return values

    def earlier(self, values: Any) -> Any:
        """The sum over the ranks before this one."""
        return sum(self.gathered(values)[: self.rank], 0 * values)

    def gathered(self, item: T) -> list[T]:
        """Each rank's item."""
        return [item]

    def joined(self, values: Array) -> Array:
        """The ranks' arrays, end to end."""
        return np.concatenate(self.gathered(values))

    def of_first(self, values: Array) -> Array:
        """Rank 0's array. All must have the same shape and type."""
        return values

    def in_turn(self, item: T) -> Iterator[T]:
        """On rank 0, each rank's item, one at a time. The others get nothing, but must iterate too."""
        yield item

    def exchange(self, values: Array, sent: Array, received: Array) -> Array:
        """Send each rank its count of the rows, in order, and return the rows that come."""
        return values

    def agree(self, **settings: object) -> None:
        """Raise ValueError unless all ranks have the same settings."""
        first, *others = self.gathered(settings)
        for rank, other in enumerate(others, 1):
            for name in (name for name in first if first[name] != other.get(name)):
                raise ValueError(
                    f"all ranks must have the same {name}, but rank 0 has {first[name]} and rank {rank} has "
                    f"{other.get(name)}"
                )


ALONE = Team()
