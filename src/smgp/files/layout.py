"""Working out an edge list's separator, title lines, header and columns from its first lines."""

from __future__ import annotations

import re
from collections import Counter
from functools import partial
from typing import NamedTuple

from smgp.files.lines import SPACE, Lines, Strings, split_fields

_SAMPLE_LINES = 1000
_MAX_TITLE_LINES = 20
_SEPARATORS = ("\t", ";", ",", "|", SPACE)
_NUMBER = re.compile(r"[+-]?((\d+[.,]?\d*|[.,]\d+)(e[+-]?\d+)?|nan|inf|infinity)", re.IGNORECASE)
_WHOLE = re.compile(r"[+-]?\d+(\.\d*)?([eE]\+\d+)?")

# Column names, in lower case without punctuation.
_NODE = r"(node|vertex|id|name|user|gene|protein)+"
_SOURCE = re.compile(rf"(source|src|from|origin|start)({_NODE})?|{_NODE}(1|a|from|source)")
_TARGET = re.compile(rf"(target|tgt|dst|dest|destination|to|end)({_NODE})?|{_NODE}(2|b|to|target)")
_WEIGHT = re.compile(r"(edge)?weights?|w|value")
_NOT_WEIGHT = re.compile(r"time|timestamp|date|year|type|label|relation|id|key")


class Layout(NamedTuple):
    separator: str
    skipped: int  # title and header lines
    source: int
    target: int
    weight: int | None
    fields: int | None  # how many each line has, where no header says which of them matter
    may_be_header: bool = False  # whether the first edge could be a header of unknown words


class _Table(NamedTuple):
    used: list[int]  # the columns that are not empty, which are all that `rows` holds
    rows: list[list[str]]


def detect(lines: Lines, header: bool | None) -> Layout:
    sample = lines.text[:_SAMPLE_LINES]
    tables = {separator: _table(sample, separator) for separator in _SEPARATORS}
    separator = max(_SEPARATORS, key=lambda s: sum(map(partial(_plausibility, s), sample.to_pylist(), tables[s].rows)))
    used, rows = tables[separator]
    layout = _columns(lines, rows, separator, header)
    return layout._replace(
        source=used[layout.source],
        target=used[layout.target],
        weight=None if layout.weight is None else used[layout.weight],
        fields=layout.fields and used[layout.fields - 1] + 1,
    )


def _table(sample: Strings, separator: str) -> _Table:
    rows = split_fields(sample, separator).to_pylist()
    used = sorted({position for row in rows for position, field in enumerate(row) if field})
    return _Table(used, [[row[position] for position in used if position < len(row)] for row in rows])


def _columns(lines: Lines, rows: list[list[str]], separator: str, header: bool | None) -> Layout:
    # Titles come first, so ties go to the later lines.
    width = Counter(len(row) for row in reversed(rows) if len(row) > 1).most_common(1)
    if not width:
        lines.refuse([True], "an edge needs two nodes, separated by a space, tab, comma or semicolon")
    fields = width[0][0]
    numeric_ids = sum(map(_has_whole_ids, rows)) * 2 >= len(rows) and _has_whole_ids(rows[-1])
    weighted = fields > 2 and sum(len(row) > 2 and _is_number(row[2]) for row in rows) * 2 >= len(rows) - 1

    def is_edge(row: list[str]) -> bool:
        """A damaged first edge must not pass for a title, so one whole number is enough."""
        if _has_whole_ids(row) or (len(row) == fields and any(map(_WHOLE.fullmatch, row[:2]))):
            return True
        return len(row) == fields and not numeric_ids and not (weighted and not _is_number(row[2]))

    for position, row in enumerate(rows[: _MAX_TITLE_LINES + 1]):
        # Names that come again, like user1 and user2, are nodes.
        named = _named_columns(row) if header is not False else None
        if named and not any(row[end] in other for end in named for other in rows if other != row):
            return Layout(separator, position + 1, *named, _weight_column(row, named, rows[position + 1 :]), None)
    first = next((position for position, row in enumerate(rows) if is_edge(row)), len(rows))
    if first > min(_MAX_TITLE_LINES, len(rows) - 1):
        lines.refuse([True], "this is not an edge list: no edge follows this line")
    headed = first > 0 and len(rows[first - 1]) == fields
    if header and not headed:
        first, headed = first + 1, True
    if headed:
        return Layout(separator, first, 0, 1, _weight_column(rows[first - 1], (0, 1), rows[first:]), fields)
    if fields > 3:
        lines.after(first).refuse([True], "with more than three columns, a header must name source, target and weight")
    has_weights = fields == 3 and any(len(row) > 2 and _is_number(row[2]) for row in rows[first:])
    undecided = header is None and not has_weights and not any(map(_is_number, rows[first][:2]))
    return Layout(separator, first, 0, 1, 2 if has_weights else None, fields, undecided)


def _plausibility(separator: str, line: str, row: list[str]) -> int:
    """How much a line looks like an edge when it is split at this separator."""
    if len(row) < 2 or not row[0]:
        return int(len(row) > 2)
    whole_ids = _has_whole_ids(row)
    if separator == SPACE and not whole_ids and ("\t" in line or any(mark in row[0] + row[1] for mark in ",;|")):
        return 0
    return 1 + 2 * whole_ids + (len(row) > 2 and _is_number(row[2]))


def _is_number(field: str) -> bool:
    return _NUMBER.fullmatch(field) is not None


def _has_whole_ids(row: list[str]) -> bool:
    return len(row) > 1 and all(map(_WHOLE.fullmatch, row[:2]))


def _plain(names: list[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", name.lower()) for name in names]


def _named_columns(row: list[str]) -> tuple[int, int] | None:
    names = _plain(row)
    sources, targets = ([i for i, name in enumerate(names) if kind.fullmatch(name)] for kind in (_SOURCE, _TARGET))
    return (sources[0], targets[0]) if sources and targets and not any(map(_is_number, row)) else None


def _weight_column(header: list[str], ends: tuple[int, int], rows: list[list[str]]) -> int | None:
    """The column called weight; else the one right after the nodes, if it holds numbers that may be weights."""
    names = _plain(header)
    for position, name in enumerate(names):
        if _WEIGHT.fullmatch(name):
            return position
    after = max(ends) + 1
    if after >= len(names) or _NOT_WEIGHT.fullmatch(names[after]):
        return None
    return after if any(len(row) > after and _is_number(row[after]) for row in rows) else None
