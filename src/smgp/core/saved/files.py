"""Choosing the reader for a saved graph."""

from __future__ import annotations

from pathlib import Path

from smgp.core.saved import without_collecting
from smgp.core.saved.reader import is_archive, read_archive
from smgp.core.saved.smgp_json import read_json
from smgp.core.tables import Tables
from smgp.executors import Executor
from smgp.executors.base import executor_or_software


def is_saved(path: Path) -> bool:
    """Whether this is a saved graph, and not a list or matrix of edges, whose title line may look like JSON."""
    if not path.is_file():  # a pipe cannot be read twice
        return False
    with path.open("rb") as stream:
        start = stream.read(100).lstrip(b"\xef\xbb\xbf \t\r\n")
    return (path.suffix.lower() == ".json" and start.startswith(b"{")) or is_archive(path)


@without_collecting()
def read_saved(path: Path, executor: Executor | None) -> Tables:
    chosen = executor_or_software(executor)
    try:
        with path.open("rb") as stream:
            if stream.peek(2).startswith(b"PK"):
                return read_archive(stream, chosen)
            return read_json(stream.read(), chosen)
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
