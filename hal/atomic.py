"""Writing a file or a folder so that it appears whole or not at all."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO


@contextmanager
def replacing(path: Path) -> Iterator[IO[bytes]]:
    """A stream whose content takes the place of `path` if the block ends without an error."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {path.parent}")
    if path.exists() and not path.is_file():
        raise FileExistsError(f"cannot save {path}: it exists and is not a plain file")
    path = path.resolve()
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        with temporary.open("xb") as stream:
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        if path.exists():
            shutil.copymode(path, temporary)
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """A folder that becomes `path` if the block ends without an error. `path` must be missing or empty."""
    if not path.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {path.parent}")
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise FileExistsError(f"cannot save {path}: it exists and is not an empty folder, and nothing is overwritten")
    if path.resolve() == Path.cwd():
        raise FileExistsError(f"cannot save {path}: it is the current folder; name a new one in it")
    path = path.resolve()
    temporary = path.with_name(f".{uuid.uuid4().hex}.part")
    try:
        temporary.mkdir()
    except OSError as error:
        raise type(error)(f"cannot save {path}: {error.strerror}") from None
    try:
        yield temporary
        if path.exists():
            shutil.copymode(path, temporary)
            path.rmdir()  # fails if files have appeared in it meanwhile
        temporary.rename(path)
    finally:
        shutil.rmtree(temporary, ignore_errors=True)
