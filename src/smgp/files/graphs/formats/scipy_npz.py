"""Sparse matrices written by `scipy.sparse.save_npz`."""

from __future__ import annotations

import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import scipy.sparse as sp

from smgp.executors.operators.graphs import checked_weights
from smgp.executors.ranks.rows import entry_rows
from smgp.files.graphs.edges import Direction, Edges, require_room, two_sided, weights_of
from smgp.files.graphs.source import Source
from smgp.hal.memory_limits import require_memory


def read_scipy_npz(source: Source) -> Edges:
    stream, is_bipartite = source.seekable(), source.options.bipartite
    with _damage_named(), zipfile.ZipFile(stream) as archive:
        size = sum(member.file_size for member in archive.infolist())
        # The arrays are copied twice on their way into the graph.
        require_memory(3 * size, f"unpacking {size / 1e6:,.0f} MB of arrays")
        with archive.open("shape.npy") as member:
            height, width = map(int, np.lib.format.read_array(member))
    if height != width and not is_bipartite:
        raise ValueError(
            f"an adjacency matrix must be square, not of shape {height, width}; "
            "if rows and columns are two kinds of node, pass --bipartite (bipartite=True in Python)"
        )
    require_room(height + width if is_bipartite else height, 0, source.options)
    with _damage_named():
        stream.seek(0)
        matrix = sp.load_npz(stream)
        if hasattr(matrix, "check_format"):
            matrix.check_format()  # SciPy's conversions trust the indices
    require_room(0, matrix.nnz, source.options)

    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"edge weights must be real numbers, not {matrix.dtype}")
    rows = checked_weights(sp.csr_array(matrix.astype(np.float32) if matrix.dtype == np.float16 else matrix))
    edges = Edges(range(height), entry_rows(rows), rows.indices, rows.data, Direction.DIRECTED)
    has_repeats = matrix.format != "dia" and matrix.nnz > rows.nnz
    source.reading.rows = matrix.nnz if has_repeats else rows.nnz
    if has_repeats and source.options.repeats == "max":
        entries = matrix.tocoo()
        weights = weights_of(entries.data, "entry {}".format)
        edges = edges._replace(sources=entries.row, targets=entries.col, weights=weights)
    elif has_repeats:  # in SciPy's own format they add up
        source.reading.repeated, source.reading.repeats = matrix.nnz - rows.nnz, "sum"
    return two_sided(range(height), range(width), edges, source.reading) if is_bipartite else edges


@contextmanager
def _damage_named() -> Iterator[None]:
    try:
        yield
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile, zlib.error):
        raise ValueError(
            "it is cut off or damaged, or was not written by scipy.sparse.save_npz or save_graph"
        ) from None
