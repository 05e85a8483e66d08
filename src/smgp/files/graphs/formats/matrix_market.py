"""Matrix Market files. SciPy's reader is not used: it cannot give the line of a bad weight, and it needs a banner."""

from __future__ import annotations

import itertools
import re
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from smgp.executors.operators.graphs import MAX_ENTRIES
from smgp.executors.ranks.rows import Rows
from smgp.executors.ranks.team import Team
from smgp.files.graphs.edges import Direction, Edges, mirrored, require_room, two_sided
from smgp.files.graphs.source import Source
from smgp.files.lines import SPACE, Lines, column, field_counts, parse_positions, parse_weights, split_fields

_MAX_NODES = 500_000_000
_BANNER = re.compile(r"\s*%+ ?matrixmarket", re.IGNORECASE)
# How many numbers make a value.
_VALUE_FIELDS = {"pattern": 0, "real": 1, "double": 1, "integer": 1, "unsigned-integer": 1, "complex": 2}
_SYMMETRIES = ("general", "symmetric", "hermitian", "skew-symmetric")
_ZERO = r"^[+-]?(0+\.?0*|\.0+)([eE][+-]?\d+)?$"


class _Kind(NamedTuple):
    dense: bool
    value_fields: int
    symmetry: str | None  # None in a file without a banner

    @property
    def is_triangle(self) -> bool:
        return self.symmetry not in ("general", None)


def read_matrix_market(source: Source) -> Edges:
    """Nodes are numbered from 1, as in the file."""
    blocks = source.content()
    first = next(blocks, None)
    if first is None:
        raise ValueError("it is cut off before the line that gives its size")
    if len(first.text) == 1 and (more := next(blocks, None)):
        blocks, entry = itertools.chain([more], blocks), more.text[:1]
    else:
        entry = first.text[1:2]
    banners = [(number, line) for number, line in source.comments if number < first.numbers[0] and _BANNER.match(line)]
    # The Network Repository's files often lack the banner.
    kind = _kind(*banners[0]) if banners else _Kind(False, int(any(field_counts(split_fields(entry, SPACE)) > 2)), None)
    height, width, declared = _size(first, kind, source)
    hint = "" if banners else " (it has no %%MatrixMarket banner; if it is an edge list, pass --input-format edgelist)"

    fields_per_line = kind.value_fields + (0 if kind.dense else 2)
    rows, cols, weights, found, last_line = [], [], [], 0, first.numbers[0]
    excess, team = f"there are more than the {declared} entries declared{hint}", source.options.team
    for lines in source.body(first, 1, blocks):
        fields = split_fields(lines.text, SPACE)
        counts = field_counts(fields)
        malformed = f"the line is cut off or malformed; an entry here has {fields_per_line} fields{hint}"
        lines.refuse(counts != fields_per_line, malformed)
        lines.refuse(found + np.arange(len(counts)) >= declared, excess)
        if not kind.dense:
            rows.append(parse_positions(lines, column(fields, 0), height, f"rows and columns{hint}"))
            cols.append(parse_positions(lines, column(fields, 1), width, f"rows and columns{hint}"))
        if kind.value_fields == 2:
            is_real = pc.match_substring_regex(column(fields, fields_per_line - 1), _ZERO)
            lines.refuse(pc.invert(is_real), "the weight is complex, and a graph needs real ones")
        values = column(fields, fields_per_line - kind.value_fields) if kind.value_fields else None
        weights.append(np.ones(len(counts)) if values is None else parse_weights(lines, values))
        if kind.symmetry == "skew-symmetric":
            lines.refuse(weights[-1] > 0, "the matrix is skew-symmetric, so this entry's mirror image is negative")
        found, last_line = found + len(counts), lines.numbers.max(initial=last_line)
    before, found, last_line = team.earlier(found), team.sum(found), team.max(last_line)
    if found > declared:
        raise ValueError(excess)
    if found < declared:
        raise ValueError(f"line {last_line}: the file is cut off after {found} of its {declared} entries{hint}")
    source.reading.rows = found
    source.reading.skipped["count"] += 1

    all_weights = np.concatenate(weights)
    if kind.dense:
        # The values run down the columns, of a symmetric matrix from the diagonal on.
        places = np.flatnonzero(all_weights)
        all_weights, places = all_weights[places], before + places
        if kind.is_triangle:
            starts = np.cumsum(np.arange(height + 1, 1, -1)) - height - 1
            targets = np.searchsorted(starts, places, side="right") - 1
            sources = targets + places - starts[targets]
        else:
            targets, sources = np.divmod(places, max(height, 1))
    else:
        sources, targets = np.concatenate(rows), np.concatenate(cols)
    direction = {None: Direction.UNSTATED, "general": Direction.DIRECTED}.get(kind.symmetry, Direction.UNDIRECTED)
    edges = Edges(_own_ids(height, team), sources, targets, all_weights, direction)
    if source.options.bipartite:
        edges = mirrored(edges) if kind.is_triangle else edges
        return two_sided(edges.ids, _own_ids(width, team), edges, source.reading, team)
    return edges


def _own_ids(count: int, team: Team) -> range:
    nodes = Rows.even(count, team)
    return range(nodes.first + 1, nodes.first + nodes.own + 1)


def _kind(number: int, banner: str) -> _Kind:
    match _BANNER.sub("", banner).lower().split():
        case ["matrix", "coordinate" | "array" as storage, field, symmetry] if (
            field in _VALUE_FIELDS and symmetry in _SYMMETRIES
        ):
            dense = storage == "array"
            return _Kind(dense, max(_VALUE_FIELDS[field], dense), symmetry)
    raise ValueError(
        f"line {number}: the banner must say `matrix`, then coordinate or array, one of {', '.join(_VALUE_FIELDS)}, "
        f"and one of {', '.join(_SYMMETRIES)}: {banner[:80]!r}"
    )


def _size(lines: Lines, kind: _Kind, source: Source) -> tuple[int, int, int]:
    """The numbers of rows, of columns and of entries."""
    words = lines.text[0].as_py().split()
    if kind.symmetry is None and len(words) == 2:
        words.insert(0, words[0])  # nodes and edges
    well_formed = len(words) == (2 if kind.dense else 3) and all(word.isdecimal() for word in words)
    wanted = "rows, columns" if kind.dense else "rows, columns and entries"
    hint = "" if kind.symmetry else " (if it is an edge list, pass --input-format edgelist)"
    lines.refuse([not well_formed], f"this line must give the {wanted}{hint}")
    height, width = int(words[0]), int(words[1])
    lines.refuse([height != width and kind.is_triangle], "a symmetric matrix must be square")
    lines.refuse(
        [height != width and not source.options.bipartite],
        f"an adjacency matrix must be square; if rows and columns are two kinds of node, pass --bipartite{hint}",
    )
    if not kind.dense:
        entries = int(words[2])
    elif kind.is_triangle:
        entries = height * (height + (-1 if kind.symmetry == "skew-symmetric" else 1)) // 2
    else:
        entries = height * width
    nodes = height + width if source.options.bipartite else height
    ranks = source.options.team.size
    too_large = nodes > _MAX_NODES * ranks or entries > MAX_ENTRIES * ranks
    lines.refuse([too_large], f"the limits are {_MAX_NODES * ranks:,} nodes and {MAX_ENTRIES * ranks:,} entries")
    require_room(nodes, 0 if kind.dense else entries, source.options)
    return height, width, entries
