"""Numbering the integer ids of a file that ranks read in shares, by a sample sort."""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy as np

from smgp.executors.ranks.rows import Route, Rows
from smgp.executors.ranks.team import Team
from smgp.files.graphs.node_ids import INTEGER, Numbered
from smgp.hal.formats import Array

_SAMPLES = 1000  # from each rank


def numbered_across(numbered: Numbered, place: Callable[[int], str], team: Team) -> tuple[Array, Array]:
    """From the ids in a rank's share and its edges' positions in them: its range of all ids, and positions in those.

    `place` names an edge of the share for an error.
    """
    ids, ends = numbered
    own = np.array(ids) if len(ids) and isinstance(ids[0], int) else np.zeros(0, np.int64)
    if own.dtype != np.int64 or len(own) != len(ids):
        # One word turns all of a share's ids into text.
        odd = next((position for position, node in enumerate(ids) if not re.fullmatch(INTEGER, str(node))), 0)
        edge = int((ends == odd).any(axis=0).argmax())
        raise ValueError(f"{place(edge)}: --mpi needs nodes that are 64-bit integers, not {ids[odd]!r:.80}")
    sample = np.sort(team.joined(own[:: max(1, team.max(len(own)) // _SAMPLES)]))
    splitters = sample[len(sample) * np.arange(1, team.size) // team.size]
    route = Route(Rows(1, team), splitters.searchsorted(own, "right"))
    held, places = np.unique(route.send(own), return_inverse=True)
    return held, route.reply(Rows(len(held), team).numbers[places])[ends]
