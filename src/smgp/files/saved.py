"""Files that hold a whole graph with its properties and vectors: our archive, and SMGP's JSON form."""

from __future__ import annotations

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from smgp.core.tables import Tables
from smgp.executors import Executor
from smgp.executors.base import executor_or_software
from smgp.files.archive.reader import is_archive, read_archive
from smgp.files.archive.writer import write_archive
from smgp.files.smgp_json import read_json
from smgp.hal.atomic import replacing


@contextmanager
def _garbage_collection_paused() -> Iterator[None]:
    """Creating millions of containers triggers collections that free nothing and double the time taken."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def is_saved(path: Path) -> bool:
    """Whether this is a saved graph, and not a list or matrix of edges, whose title line may look like JSON."""
    if not path.is_file():  # a pipe cannot be read twice
        return False
    with path.open("rb") as stream:
        start = stream.read(100).lstrip(b"\xef\xbb\xbf \t\r\n")
    return (path.suffix.lower() == ".json" and start.startswith(b"{")) or is_archive(path)


@_garbage_collection_paused()
def read_saved(path: Path, executor: Executor | None) -> Tables:
    chosen = executor_or_software(executor)
    try:
        with path.open("rb") as stream:
            if stream.peek(2).startswith(b"PK"):
                return read_archive(stream, chosen)
            return read_json(stream.read(), chosen)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None


@_garbage_collection_paused()
def write_saved(path: Path, tables: Tables) -> Path:
    """Write an archive, and return its path: a name without a suffix gets `.npz`."""
    file = _with_default_suffix(path)
    if file.suffix.lower() == ".json":
        raise ValueError(f"cannot save {file}: a graph is saved as .npz, and JSON is only read")
    with replacing(file) as stream:
        write_archive(stream, tables)
    return file


def find_saved(path: Path) -> Path:
    """The file that `write_saved` wrote for this path, if there is one, and otherwise the path itself."""
    written = _with_default_suffix(path)
    return written if written.exists() else path


def _with_default_suffix(path: Path) -> Path:
    return path if path.suffix else path.with_suffix(".npz")
