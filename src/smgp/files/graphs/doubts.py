"""Warnings that a table of edges may mean something else. None of them changes how it is read."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smgp.executors.ranks.rows import Rows
from smgp.executors.ranks.team import Team
from smgp.files.graphs.columns import POINTS, WEIGHT, are_points, named_ends, plain
from smgp.files.graphs.edges import Edges
from smgp.files.graphs.reading import Options, Reading
from smgp.hal.formats import Array

_SAMPLE = 1000
_COORDINATES = re.compile(r"x y|lat(itude)? (lon|long|lng|longitude)|(lon|long|lng|longitude) lat(itude)?")
# A column of such a name holds the same kind of node as the other column.
_ROLE = re.compile(
    r".{0,2}|.*(source|target|src|dst|dest|origin|follow|friend|neighbo|partner|parent|child|send|receiv|recipient"
    r"|caller|callee|citing|cited|winner|loser|trust|other|contact|prey).*|from.*|who|whom|row|col|column|first|second"
    r"|left|right|ego|alter|pre|home|away"
)
# Seconds from 1980 to 2100, in which Unix time also counts milli-, micro- and nanoseconds; years; dates as 20240131.
_UNIX_TIMES = [(3.2e8 * unit, 4.1e9 * unit) for unit in (1, 1e3, 1e6, 1e9)]
_CALENDAR = [(1900, 2100), (19000101, 21001231)]


def warn_of_other_readings(edges: Edges, options: Options, reading: Reading) -> None:
    """Call this once `reading.columns` is filled, and before the sides of a bipartite graph are set apart."""
    source, target, weight = (reading.columns[role] for role in ("source", "target", "weight"))
    ends = plain([str(source), str(target)])
    nodes = Rows(len(edges.ids), options.team)
    if not nodes.team.sum(len(edges.weights)):
        return
    head = _head(edges, nodes)
    if not options.text_ids and _looks_like_points(head, ends):
        reading.warnings.append(
            f"{POINTS}: each number became a node; if they are ids, pass --text-ids (text_ids=True in Python)"
        )
        return
    may_be_two = options.bipartite is None
    doubts = [
        _totals(edges, nodes.team),
        None if options.text_ids or nodes.is_shared else _lookalike_ids(edges),
        _two_kinds_of_node(edges, nodes, str(source), str(target)) if head.has_integers and may_be_two else None,
        None
        if options.wanted or weight is None
        else _no_weights(edges, head, f"{source},{target}", weight, nodes.team),
    ]
    reading.warnings += filter(None, doubts)


class _Head(NamedTuple):
    """The first edges of the whole table, with the ids of their ends."""

    sources: list[Hashable]
    targets: list[Hashable]
    weights: Array
    has_integers: bool


def _head(edges: Edges, nodes: Rows) -> _Head:
    team = nodes.team
    own = slice(max(_SAMPLE - team.earlier(len(edges.weights)), 0))

    def ids_at(positions: Array) -> list[Hashable]:
        if nodes.is_shared:
            return list(team.joined(nodes.lookup(positions)(np.array(edges.ids, np.int64))).tolist())
        return [edges.ids[position] for position in positions]

    ends = ids_at(edges.sources[own]), ids_at(edges.targets[own])
    return _Head(*ends, team.joined(edges.weights[own]), nodes.is_shared or isinstance(edges.ids[0], int))


def _looks_like_points(head: _Head, names: list[str]) -> bool:
    sample = [list(map(str, pair)) for pair in zip(head.sources, head.targets, strict=True)]
    return are_points(sample) or (head.has_integers and bool(_COORDINATES.fullmatch(" ".join(names))))


def _lookalike_ids(edges: Edges) -> str | None:
    if not isinstance(edges.ids[0], str):
        return None
    try:
        text = written = pa.array(edges.ids, pa.large_string())
    except (pa.ArrowException, UnicodeError):  # a table in memory may mix types, or have lone surrogates
        return None
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.replace_substring_regex(pc.utf8_normalize(text, "NFKD"), r"\p{Cf}", "")
    text = pc.utf8_lower(pc.utf8_trim_whitespace(text))
    if text.equals(written):
        return None
    groups = np.asarray(text.dictionary_encode().indices)
    alike = np.flatnonzero(np.bincount(groups)[groups] > 1)
    if not len(alike):
        return None
    one, other = (edges.ids[position] for position in alike[groups[alike] == groups[alike[0]]][:2])
    return (
        f"{len(alike):,} ids differ from another only in letter case, spacing or Unicode form, such as {one!a:.80} and "
        f"{other!a:.80}, and are separate nodes; if that is meant, pass --text-ids (text_ids=True in Python)"
    )


def _totals(edges: Edges, team: Team) -> str | None:
    """A spreadsheet's last row may add up the others."""
    weights, count = edges.weights, team.sum(len(edges.weights))
    *last, total = (team.joined(column[-1:])[-1] for column in (edges.sources, edges.targets, weights))
    if count < 4 or not 0 < team.max(weights.max(initial=0)) == total:
        return None
    uses = sum(np.count_nonzero(np.isin(end, last)) for end in (edges.sources, edges.targets))
    if not np.isclose(team.sum((weights / total).sum()), 2) or team.sum(uses) > 2:
        return None
    return "the last row was read as an edge, but its weight is the sum of the others; if it holds totals, delete it"


def _two_kinds_of_node(edges: Edges, nodes: Rows, source: str, target: str) -> str | None:
    """Users and items are often each numbered from 1."""
    if named_ends([source, target]):
        return None
    team, left, right = nodes.team, nodes.are_among(edges.sources), nodes.are_among(edges.targets)
    shared = team.sum(np.count_nonzero(left & right))
    if source.isdecimal():
        # Each column counts up from the same start with few gaps, and they stop far apart.
        small, large = sorted(team.max(int(end.max(initial=0))) + 1 for end in (edges.sources, edges.targets))
        is_dense = min(team.sum([left.sum(), right.sum()])) >= 0.9 * small
        has_same_start = team.joined((left & right)[:1])[0]
        is_likely = bool(small >= 5 and large >= 1.3 * small and is_dense and has_same_start)
    else:
        names = plain([source, target])
        stems = {re.sub(r"\d+|(?<=..)([abijuvxy]|one|two|to|from)$", "", name) for name in names}
        is_title = any(word.isdecimal() for word in f"{source} {target}".split())
        is_likely = bool(shared) and len(stems) > 1 and not is_title and not any(map(_ROLE.fullmatch, names))
    if not is_likely:
        return None
    return (
        f"the columns {source} and {target} may number two kinds of node, but the {shared:,} ids that are in both were "
        "read as one node each; say which with --bipartite or --no-bipartite (bipartite= in Python)"
    )


def _no_weights(edges: Edges, head: _Head, ends: str, name: str, team: Team) -> str | None:
    if WEIGHT.fullmatch(plain([name])[0]):
        return None
    is_named = not name.isdecimal()
    if _are_times(edges.weights, head.weights, is_named, team):
        return (
            f"column {name} was read as the weight, but looks like a time; leave it out with --columns {ends}, or keep "
            f"it with --columns {ends},{name} (columns= in Python)"
        )
    if not is_named and head.has_integers and _are_nodes(head):
        return (
            f"column {name} was read as the weight, but it looks like a node, and the first column like a time or a "
            f"row number; if so, pass --columns 2,3, and otherwise --columns {ends},{name} (columns= in Python)"
        )
    return None


def _are_times(values: Array, sample: Array, is_named: bool, team: Team) -> bool:
    lowest, highest = team.min(values.min(initial=np.inf)), team.max(values.max(initial=0))
    if any(start <= lowest and highest <= stop for start, stop in _UNIX_TIMES):
        return True
    if is_named or (sample != np.rint(sample)).any():
        return False
    if any(start <= lowest and highest <= stop for start, stop in _CALENDAR):
        return True
    # A log is in the order of time. Few rows may rise by chance, but nobody lists an edge of weight 0 first.
    is_long = len(sample) >= 10 or (len(sample) >= 3 and lowest == 0)
    seams = team.joined(np.r_[values[:1], values[-1:]])  # where the ranks' shares meet
    is_rising = team.min((values[1:] >= values[:-1]).all()) and (seams[1:] >= seams[:-1]).all()
    return bool(is_long and highest - lowest >= 2 and is_rising)


def _are_nodes(head: _Head) -> bool:
    """Whether the targets have more values in common with the weights than with the sources."""
    sources, targets, weights = set(head.sources), set(head.targets), set(head.weights.tolist())
    with_sources, with_weights = (len(targets & other) / len(targets | other) for other in (sources, weights))
    return len(weights) >= 6 and with_weights > max(0.5, 2 * with_sources)
