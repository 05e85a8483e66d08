"""Checking an edge list's layout against the whole file: a skipped line may be an edge, and the first edge none."""

from __future__ import annotations

import re
import unicodedata

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smgp.executors.ranks.rows import Rows
from smgp.executors.ranks.team import Team
from smgp.files.graphs.columns import are_points, has_whole_ids, is_number
from smgp.files.graphs.formats.edge_list_heading import as_counts
from smgp.files.graphs.formats.edge_list_layout import EdgeListLayout
from smgp.files.graphs.source import Source
from smgp.files.lines import Lines, Strings, split_fields
from smgp.hal.formats import Array

_HEADER_HINT = "say which with --header or --no-header (header= in Python)"
SPREADSHEET_ERROR = re.compile(r"\s*#(N/A|NV|NAME\?|[A-Z/0]+!)[\s,;|]")


def check_skipped_lines(
    first: Lines, layout: EdgeListLayout, source: Source, names: Strings, ends: Array, line_numbers: Array
) -> None:
    warnings, team = source.reading.warnings, source.options.team
    for number, line in zip(first.numbers, first.text[: layout.heading.first].to_pylist(), strict=False):
        fields = re.split(r"[\s,;|、]+", unicodedata.normalize("NFKC", line).strip())
        if not line.isascii() and len(fields) > 1 and all(map(is_number, fields)):
            warnings.append(
                f"line {number} was skipped as a header or title, but looks like an edge in full-width or other "
                f"special characters; retype it like the others, or pass --header if it is one: {line[:80]!r}"
            )
        elif line.startswith('"') and line.count('"') % 2:
            warnings.append(f"line {number} was skipped as a title, but may start a name that has a line break in it")

    errors = [(number, line) for number, line in source.comments if SPREADSHEET_ERROR.match(line)]
    if errors:
        warnings.append(
            f"line {errors[0][0]} starts with a spreadsheet's error value, and was skipped as a comment ({len(errors)} "
            f"such in all); mend or delete the row, or quote the cell and pass --text-ids: {errors[0][1][:80]!r}"
        )
    elif pc.any(pc.starts_with(names, "#")).as_py() or _has_commented_names(layout, source, names):
        warnings.append("some nodes start with #, but lines that do are comments; put such names in quotes")

    start = team.joined(line_numbers[:1])[0]
    for number in [number for number, line in source.comments if line.strip() == "#" and number > start][:1]:
        nodes, split = Rows(len(names), team), np.count_nonzero(line_numbers < number)
        listed, joined = nodes.are_among(ends[0, :split]), nodes.are_among(ends[:, split:].ravel())
        repeats, edges, strays = team.sum([split - listed.sum(), joined.sum(), (joined & ~listed).sum()])
        if edges and not repeats and not strays:
            warnings.append(
                f"the lines before the # of line {number} were read as edges, but may list the nodes, as in Trivial "
                "Graph Format; if so, pass --input-format tgf (input_format= in Python)"
            )


def _has_commented_names(layout: EdgeListLayout, source: Source, names: Strings) -> bool:
    """Whether a comment is an edge from something like a hashtag, and not just an edge that was commented out."""
    lines = [line for _, line in source.comments if re.match(r"#[^\W\d]", line)]
    rows = split_fields(pa.array(lines, pa.string()), layout.separator).to_pylist()
    ends = [(row[0][1:], row[layout.target]) for row in rows if len(row) == layout.fields and layout.source == 0]
    if not ends:
        return False
    known = [np.asarray(pc.is_in(pa.array(end), names)) for end in zip(*ends, strict=True)]
    known_start, known_end = source.options.team.max(known)
    return bool((known_end > known_start).any())


def check_first_lines(first: Lines, layout: EdgeListLayout, source: Source, names: Strings, ends: Array) -> None:
    if source.options.header is not None:
        return
    team = source.options.team
    if layout.heading.counts:
        before = first.after(layout.heading.first - 1)
        problem = "this line has other fields than the edges, and does not count them; if it is no edge, pass --header"
        before.refuse(
            [not _counts_match(layout.heading.counts, names, ends, team)],
            f"{problem} (or for METIS, --input-format metis)",
        )
    if layout.heading.counts or layout.heading.position is not None:
        return
    lines = first.after(layout.heading.first)
    rows = split_fields(lines.text[:4], layout.separator).to_pylist()
    first_ends = [rows[0][layout.source], rows[0][layout.target]]
    has_first_edge = not team.earlier(ends.shape[1])
    if _counts_match(as_counts(rows[0]), names, ends[:, int(has_first_edge) :], team):
        source.reading.warnings.append(
            f"line {lines.numbers[0]} was read as an edge, but its numbers are those of the nodes and the edges; "
            f"{_HEADER_HINT}, or pass --input-format metis or mtx if it is one of those"
        )
    elif layout.heading.names:
        return
    elif rows[0] == ["0", "1", "2"] and rows[1:] and all("." in row[-1] for row in rows[1:]):
        source.reading.warnings.append(
            f"line {lines.numbers[0]} was read as an edge, but may be pandas' header; {_HEADER_HINT}"
        )
    elif len(rows) == 3 and rows == [list(values) for values in zip(*rows, strict=False)] and not source.options.wanted:
        source.reading.warnings.append(
            "it was read as three edges, but may be an adjacency matrix; if they are edges, pass --columns 1,2,3"
        )
    elif layout.weight is None and not has_whole_ids(first_ends) and not are_points([row[:2] for row in rows]):
        _check_first_edge(lines, ends, source.reading.warnings)


def _counts_match(counts: list[int], names: Strings, ends: Array, team: Team) -> bool:
    """Whether these are the numbers of nodes and of edges in either order, or a matrix's rows, columns and entries."""
    rows = team.sum(ends.shape[1])
    if not counts or not any(rows in (count, 2 * count) for count in counts):
        return False
    all_nodes = Rows(len(names), team)
    names = names.filter(all_nodes.are_among(ends.ravel()))
    are_numbers = team.min(pc.all(pc.match_substring_regex(names, r"^\d{1,18}$"), min_count=0).as_py())
    used = team.sum(len(names))
    highest = team.max(pc.max(names.cast(pa.int64())).as_py() or 0) if are_numbers else used
    if len(counts) == 3:
        sides = [team.sum(all_nodes.are_among(end).sum()) for end in ends]
        return counts[2] == rows and (counts[0] == counts[1] >= highest or counts[:2] == sides)
    if counts[1] == rows and counts[0] >= max(highest, used):  # some nodes may have no edge
        return True
    nodes, edges = counts
    is_in_order = nodes in (used, highest, highest + 1) and rows in (edges, 2 * edges)
    return is_in_order or (nodes == rows > 2 and edges in (highest, highest + 1))


def _check_first_edge(lines: Lines, ends: Array, warnings: list[str]) -> None:
    """Refuse or warn if the first edge may be a header: that is, if its two names occur nowhere else."""
    alone = (np.bincount(ends.ravel())[ends] == 1).all(axis=0)
    if not alone[0] or len(alone) == 1:
        return
    if not alone[1:].any():
        lines.refuse([True], f"this may be a header or an edge; {_HEADER_HINT}")
    warnings.append(f"line {lines.numbers[0]} was read as an edge, but may be a header; {_HEADER_HINT}")
