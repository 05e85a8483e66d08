"""Choosing the reader for a graph file."""

from __future__ import annotations

import os
import zipfile
import zlib
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from smgp.executors.graphs import as_adjacency, check_adjacency, entry_rows
from smgp.files.edge_list import read_edge_list
from smgp.files.lines import Edges, content_lines, first_line
from smgp.files.matrix_market import BANNER, read_matrix_market


def read_graph(path: str | os.PathLike[str], header: bool | None = None, text_ids: bool = False) -> Edges:
    """Raises ValueError, naming the file and where possible the line, for content that is not a graph."""
    file = Path(path)
    try:
        if file.suffix.lower() == ".npz":
            return _read_npz(file)
        banner = first_line(file)
        if banner.lower().startswith(BANNER):
            return read_matrix_market(banner, content_lines(file))
        if file.name.lower().endswith((".mtx", ".mtx.gz")):
            raise ValueError("line 1: a Matrix Market file starts with %%MatrixMarket")
        return read_edge_list(content_lines(file), header, text_ids)
    except ValueError as error:
        raise ValueError(f"{file}: {error}") from None


def _read_npz(file: Path) -> Edges:
    try:
        with file.open("rb") as stream:
            matrix = sp.load_npz(stream)
    except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile, zlib.error):
        raise ValueError("it is cut off, or was not written by scipy.sparse.save_npz") from None
    adjacency = as_adjacency(matrix)
    check_adjacency(adjacency)
    adjacency = adjacency.astype(np.float64)
    adjacency.sum_duplicates()
    return Edges(range(adjacency.shape[0]), entry_rows(adjacency), adjacency.indices, adjacency.data)
