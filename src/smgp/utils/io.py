"""Saving and loading graphs."""

from __future__ import annotations

import os
from pathlib import Path

from smgp.core.graph import SpectralMemoryGraph
from smgp.core.saved.files import read_saved
from smgp.core.saved.writer import write_archive
from smgp.executors import Executor
from smgp.files.results import replacing

__all__ = ["load_graph", "save_graph"]


def save_graph(graph: SpectralMemoryGraph, path: str | os.PathLike[str]) -> str:
    """Returns the path written: a name without a suffix gets `.npz`. After an error, an earlier file is intact."""
    if not isinstance(graph, SpectralMemoryGraph):
        raise TypeError(f"expected a SpectralMemoryGraph, not {type(graph).__name__}")
    file = _with_suffix(Path(path))
    if file.suffix.lower() == ".json":
        raise ValueError(f"cannot save {file}: a graph is saved as .npz, and JSON is only read")
    with replacing(file) as stream:
        write_archive(stream, graph.tables())
    return str(file)


def load_graph(path: str | os.PathLike[str], executor: Executor | None = None) -> SpectralMemoryGraph:
    """Open what `save_graph` wrote for this path, or SMGP's JSON form."""
    named = Path(path)
    file = _with_suffix(named) if _with_suffix(named).exists() else named
    return SpectralMemoryGraph.from_tables(read_saved(file, executor))


def _with_suffix(path: Path) -> Path:
    return path if path.suffix else path.with_suffix(".npz")
