"""A rank's share of a text file: consecutive whole lines, in the order of the ranks."""

from __future__ import annotations

import io
import itertools
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, Any

from smgp.executors.ranks.team import Team
from smgp.files.lines import Lines, numbered_lines, text_blocks
from smgp.files.streams import opened


def share_of_lines(path: Path, encoding: str | None, max_line: int, team: Team) -> Iterator[Lines]:
    """With their numbers in the whole file. The share is read twice, first to count its lines."""
    blocks = _share_of_text(path, encoding, max_line, team)
    return numbered_lines(blocks(), max_line, team.earlier(sum(block.count("\n") for block in blocks())))


def _share_of_text(path: Path, encoding: str | None, max_line: int, team: Team) -> Callable[[], Iterator[str]]:
    with opened(path) as file:
        has_line_feeds = b"\n" in file.stream.peek() and "\n\n".encode(encoding or "utf-8").endswith(b"\n\n")
    if has_line_feeds and not file.compression:
        return partial(_by_bytes, path, encoding, max_line, team)
    # Compressed or UTF-16 text has no place to start from but its beginning.
    everything = partial(_all_blocks, path, encoding, max_line)
    count = sum(1 for _ in everything())
    return lambda: itertools.islice(everything(), count * team.rank // team.size, count * (team.rank + 1) // team.size)


def _all_blocks(path: Path, encoding: str | None, max_line: int) -> Iterator[str]:
    with opened(path) as file:
        yield from text_blocks(file.stream, encoding, max_line)


def _by_bytes(path: Path, encoding: str | None, max_line: int, team: Team) -> Iterator[str]:
    size = path.stat().st_size
    with path.open("rb") as file:
        stop, start = (_line_start(file, size * rank // team.size) for rank in (team.rank + 1, team.rank))
        yield from text_blocks(io.BufferedReader(_Next(file, stop - start)), encoding, max_line)


def _line_start(file: IO[bytes], offset: int) -> int:
    """Move to the first line that starts here or later."""
    file.seek(max(offset - 1, 0))
    while offset and (part := file.readline(io.DEFAULT_BUFFER_SIZE)) and not part.endswith(b"\n"):
        pass
    return file.tell()


class _Next(io.RawIOBase):
    """A file's next bytes, as a stream that ends after them."""

    def __init__(self, file: io.BufferedReader, size: int) -> None:
        self._file, self._left = file, size

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        count = self._file.readinto(memoryview(buffer)[: self._left])
        self._left -= count
        return count
