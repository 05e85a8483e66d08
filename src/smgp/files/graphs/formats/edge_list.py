"""Edge lists: one edge a line, as two nodes and perhaps a weight."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smgp.files.graphs import node_ids
from smgp.files.graphs.columns import Row
from smgp.files.graphs.doubts import warn_of_other_readings
from smgp.files.graphs.edges import Edges, with_sides_apart
from smgp.files.graphs.formats.edge_list_checks import check_first_lines, check_skipped_lines
from smgp.files.graphs.formats.edge_list_layout import LISTS_HINT, EdgeListLayout, detect_layout
from smgp.files.graphs.shared_ids import numbered_across
from smgp.files.graphs.source import Source
from smgp.files.lines import Lines, Strings, column, field_counts, parse_weights, split_fields
from smgp.hal.formats import Array


def read_edge_list(source: Source) -> Edges:
    edges = read_rows(source)
    warn_of_other_readings(edges, source.options, source.reading)
    return with_sides_apart(edges, source.reading, source.options.team) if source.options.bipartite else edges


def read_rows(source: Source, stated_names: Row | None = None) -> Edges:
    """The edges as they are written. `stated_names` is for a format that fixes the columns' meanings."""
    options, reading, team = source.options, source.reading, source.options.team
    blocks = source.content()
    if (first := next(blocks, None)) is None:
        raise ValueError("it has no edges")
    first = _without_attribute_dicts(first)
    layout = detect_layout(first, source, stated_names)
    # Arrow releases the GIL, so one block is split into fields while the next is read.
    with ThreadPoolExecutor(2) as threads:
        parsed = threads.map(partial(_parse_block, layout), source.body(first, layout.heading.first, blocks))
        sources, targets, weights, numbers, headers = zip(*parsed, strict=True)
    line_numbers = np.concatenate(numbers)
    reading.rows = team.sum(len(line_numbers))
    reading.skipped["header"] += team.sum(sum(headers))
    if not reading.rows:
        raise ValueError("it has no edges")

    names, ends = node_ids.distinct_names(sources + targets)
    del sources, targets
    pa.default_memory_pool().release_unused()
    if team.size > 1:
        numbered = node_ids.integers_or_text(names, ends, line_numbers)
        held, ends = numbered_across(numbered, lambda edge: f"line {line_numbers[edge]}", team)
        del numbered
        names = pa.array(held).cast(pa.string())
    check_skipped_lines(first, layout, source, names, ends, line_numbers)
    check_first_lines(first, layout, source, names, ends)
    if team.size > 1:
        ids: Sequence[Hashable] = held.tolist()
    elif options.text_ids:
        ids, ends = node_ids.as_text(names, ends)
    else:
        ids, ends = node_ids.integers_or_text(names, ends, line_numbers)
    all_weights = np.broadcast_to(1.0, len(line_numbers)) if layout.weight is None else np.concatenate(weights)
    return Edges(ids, ends[0], ends[1], all_weights)


def _parse_block(layout: EdgeListLayout, block: Lines) -> tuple[Strings, Strings, Array, Array, int]:
    """Sources, targets, weights if there are any, line numbers, and how many times the header came again."""
    block = _without_attribute_dicts(block)
    lines = block
    if layout.header_line:  # concatenated files repeat it, each perhaps after a byte order mark
        lines = block.without(pc.is_in(block.text, pa.array([layout.header_line, f"\ufeff{layout.header_line}"])))
    fields = split_fields(lines.text, layout.separator)
    counts = field_counts(fields)
    needed = max(layout.source, layout.target, layout.weight or 0) + 1
    hint = "" if layout.heading.names else f" ({LISTS_HINT})"
    lines.refuse(counts < needed, f"the line is cut off or incomplete; an edge here has {needed} fields{hint}")
    lines.refuse(counts > layout.fields, f"the line has more than the {layout.fields} fields of the others{hint}")
    sources, targets = column(fields, layout.source), column(fields, layout.target)
    lines.refuse(pc.or_(pc.equal(sources, ""), pc.equal(targets, "")), "a node is missing")
    weights = np.empty(0) if layout.weight is None else parse_weights(lines, column(fields, layout.weight))
    numbers = lines.numbers.astype(np.min_scalar_type(lines.numbers.max(initial=0)))
    return sources, targets, weights, numbers, len(block.text) - len(lines.text)


def _without_attribute_dicts(lines: Lines) -> Lines:
    """NetworkX writes `0 1 {'weight': 4}` by default."""
    if not pc.any(pc.ends_with(lines.text, "}")).as_py():
        return lines
    weight = r"""\{.*['"]weight['"]: (?:np\.\w+\()?([^,})]+).*\}$"""
    text = pc.replace_substring_regex(lines.text, weight, r"\1")
    return lines._replace(text=pc.replace_substring_regex(text, r"\{('.*)?\}$", "1"))
