"""Reading a table of points with the reader for its format."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from smgp.files.graphs.reading import Options, Reading
from smgp.files.graphs.recognition import binary_format
from smgp.files.graphs.source import Cost, Source, require_room_to_read
from smgp.files.points.binary import read_npy_points, read_parquet_points
from smgp.files.points.columns import doubtful_columns
from smgp.files.points.table import PointTable
from smgp.files.points.text import read_text_points
from smgp.files.streams import opened
from smgp.hal.formats import Array


class PointFormat(NamedTuple):
    title: str
    read: Callable[[Source], PointTable]
    cost: Cost


POINT_FORMATS = {
    "text": PointFormat("text", read_text_points, Cost(100, 2)),
    "parquet": PointFormat("Parquet", read_parquet_points, Cost(0, 2)),
    "npy": PointFormat("a NumPy array", read_npy_points, Cost(0, 2)),
}


def read_points(path: Path, options: Options) -> tuple[PointTable, Reading]:
    """At least two points, all finite. Errors name the file, and where possible the row and the column."""
    try:
        table, reading = _read(path, options)
        if len(table.points) < 2:
            raise ValueError(f"a graph needs at least two points, but it has {len(table.points)}")
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError as error:
        raise MemoryError(f"{path}: {str(error) or 'out of memory'}") from None
    reading.rows, reading.ignored_columns = len(table.points), table.ignored
    if not options.wanted:
        reading.warnings += doubtful_columns(table.coordinates, table.points)
    if _ends_in_totals(table.points):
        reading.warnings.append("the last row is the sum of the others; if it holds totals and no point, delete it")
    return table, reading


def _read(path: Path, options: Options) -> tuple[PointTable, Reading]:
    with opened(path) as file:
        name = binary_format(file.stream.peek()) or "text"
        if name not in POINT_FORMATS:
            raise ValueError(f"it is {name}. That is not read: save the points as CSV, Parquet or .npy")
        format, reading = POINT_FORMATS[name], Reading(name, file.compression)
        if name == "text" or file.compression:
            require_room_to_read(path, format.cost)
        return format.read(Source(path, file.stream, options, reading, format.cost)), reading


def _ends_in_totals(points: Array) -> bool:
    last, sums = points[-1], points[:-1].sum(axis=0, dtype=np.float64)
    return len(points) > 4 and bool(last.any()) and bool(np.allclose(sums, last, rtol=1e-4, atol=0))
