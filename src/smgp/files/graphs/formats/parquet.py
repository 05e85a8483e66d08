"""Parquet tables with one edge a row."""

from __future__ import annotations

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smgp.executors.ranks.rows import Rows
from smgp.files.graphs import node_ids
from smgp.files.graphs.columns import choose_columns
from smgp.files.graphs.edges import Edges, require_room
from smgp.files.graphs.in_memory import SAMPLE_ROWS, refuse_missing, table_edges
from smgp.files.graphs.shared_ids import numbered_across
from smgp.files.graphs.source import Source


def read_parquet(source: Source) -> Edges:
    import pyarrow.parquet as pq  # slow to import

    options, reading = source.options, source.reading
    stream, team = source.seekable(), options.team
    try:
        file = pq.ParquetFile(stream)
        reading.rows = file.metadata.num_rows
        if not reading.rows:
            raise ValueError("it has no edges")
        require_room(0, reading.rows, options)
        names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]  # pandas' index
        if len(set(names)) < len(names):
            raise ValueError("two columns have the same name")
        head = next(file.iter_batches(SAMPLE_ROWS, columns=names))
        sample = [list(map(_as_field, row)) for row in zip(*map(_sample_values, head.columns), strict=True)]
        columns = choose_columns(names, sample, options.wanted, reading)
        rows = Rows.even(reading.rows, team)
        table = _read_rows(file, [names[position] for position in columns if position is not None], rows)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise ValueError(f"it is cut off or damaged, or is not Parquet ({error})") from None

    ends = [_decoded(table[names[position]]) for position in columns[:2]]
    if any(pa.types.is_nested(end.type) for end in ends):
        raise ValueError("a node must be a number or a name, not a list or a record")
    refuse_missing(np.asarray(pc.or_(*(pc.is_null(end, nan_is_null=True) for end in ends))), "row", rows.first + 1)
    if not rows.own:
        numbered: node_ids.Numbered = [], np.zeros((2, 0), np.int32)
    elif options.text_ids or any(end.type in (pa.string(), pa.large_string(), pa.string_view()) for end in ends):
        text = [end.cast(pa.large_string()) for end in ends]
        refuse_missing(np.asarray(pc.or_(*(pc.equal(end, "") for end in text))), "row", rows.first + 1)
        numbered = node_ids.as_text(*node_ids.distinct_names([chunk for end in text for chunk in end.chunks]))
    else:
        numbered = node_ids.number_values(*(end.to_numpy() if _is_numeric(end) else end.to_pylist() for end in ends))
    if rows.is_shared:
        held, positions = numbered_across(numbered, lambda edge: f"row {rows.first + edge + 1}", team)
        numbered = held.tolist(), positions
    weights = None if columns.weight is None else _decoded(table[names[columns.weight]]).to_numpy()
    return table_edges(numbered, weights, rows.first + 1, options, reading)


def _read_rows(file: Any, names: list[str], rows: Rows) -> Any:
    """This rank's rows, from the row groups that hold them."""
    if not rows.is_shared:
        return file.read(names)
    starts = np.cumsum([0, *(file.metadata.row_group(group).num_rows for group in range(file.num_row_groups))])
    first, stop = rows.first, rows.first + rows.own
    groups = np.flatnonzero((starts[1:] > first) & (starts[:-1] < stop)).tolist()
    kept, position = [next(file.iter_batches(1, columns=names))[:0]], int(starts[groups[0]]) if groups else stop
    batches = file.iter_batches(row_groups=groups, columns=names)
    while position < stop:
        batch = next(batches)
        if position + len(batch) > first:
            kept.append(batch[max(first - position, 0) : stop - position])
        position += len(batch)
    return pa.Table.from_batches(kept)


def _sample_values(values: Any) -> list[Any]:
    """Python's dates cannot hold nanoseconds, and the choice of columns needs only to know that they are no numbers."""
    return ["a time"] * len(values) if pa.types.is_temporal(values.type) else list(values.to_pylist())


def _as_field(value: Any) -> str:
    return "" if value is None else str(value)


def _decoded(values: Any) -> Any:
    return values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values


def _is_numeric(values: Any) -> bool:
    return bool(pa.types.is_integer(values.type) or pa.types.is_floating(values.type))
