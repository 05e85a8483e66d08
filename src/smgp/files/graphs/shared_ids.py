"""Numbering the integer ids of a file that ranks read in shares, by a sample sort."""

from __future__ import annotations

from collections.abc import Hashable, Sequence

import numpy as np

from smgp.executors.ranks.rows import Route, Rows
from smgp.executors.ranks.team import Team
from smgp.hal.formats import Array

_SAMPLES = 1000  # from each rank


def numbered_across(ids: Sequence[Hashable], ends: Array, team: Team) -> tuple[Array, Array]:
    """From the ids in a rank's share and the ends' positions in them: its range of all ids, and positions in those."""
    own = np.array(ids) if len(ids) else np.zeros(0, np.int64)
    if own.dtype != np.int64 or own.ndim != 1:
        example = next((node for node in ids if not isinstance(node, int) or not -(2**63) <= node < 2**63), ids[0])
        raise ValueError(f"--mpi needs nodes that are 64-bit integers, and one is {example!r:.80}; number them first")
    sample = np.sort(team.joined(own[:: max(1, team.max(len(own)) // _SAMPLES)]))
    splitters = sample[len(sample) * np.arange(1, team.size) // team.size]
    route = Route(Rows(1, team), splitters.searchsorted(own, "right"))
    held, places = np.unique(route.send(own), return_inverse=True)
    return held, route.reply(Rows(len(held), team).numbers[places])[ends]
