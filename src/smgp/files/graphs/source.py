"""An open graph file, as its reader sees it."""

from __future__ import annotations

import io
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, NamedTuple

from smgp.executors.ranks.team import ALONE, Team
from smgp.files.graphs.reading import Options, Reading
from smgp.files.graphs.shares import share_of_lines
from smgp.files.lines import Lines, numbered_lines, split_off_comments, text_blocks
from smgp.files.streams import size_estimates
from smgp.hal.memory_limits import require_memory

_MAX_LINE = 100_000
LONG_LINE = 1 << 30  # for formats that list all of a node's neighbours on one line
_KEPT_COMMENTS = 10_000
_BLOCK_BYTES = 4 << 20


class Cost(NamedTuple):
    """The peak memory of reading a format, in bytes for each line and for each byte of the content."""

    per_line: int
    per_byte: int

    def of(self, lines: int, size: int) -> int:
        return self.per_line * lines + self.per_byte * size


def require_room_to_read(path: Path, cost: Cost, team: Team = ALONE) -> None:
    """A pipe's size is not known, so `Source` stops it on the way."""
    for lines, size in size_estimates(path) if path.is_file() else ():
        what = f"it holds an estimated {size / 1e6:,.0f} MB or more, and reading that much"
        what += f" on {team.size} ranks, each" if team.size > 1 else ""
        require_memory(cost.of(lines, size) / team.size, what, team.size_on_host)


@dataclass
class Source:
    """Its content can be read once, by one of the methods."""

    path: Path
    stream: io.BufferedReader
    options: Options
    reading: Reading
    cost: Cost
    comments: list[tuple[int, str]] = field(default_factory=list)  # the first ones, with their line numbers
    _lines: int = 0
    _size: int = 0
    _last_line: int = 0  # that `content` has seen

    def text(self, max_line: int = LONG_LINE) -> Iterator[str]:
        for block in text_blocks(self.stream, self.options.encoding, max_line):
            self._note_read(0, len(block))
            yield block

    def lines(self, max_line: int = _MAX_LINE) -> Iterator[Lines]:
        for block in numbered_lines(self.text(max_line), max_line):
            self._note_read(len(block.text), 0)
            yield block

    def content(self, max_line: int = _MAX_LINE) -> Iterator[Lines]:
        """Blocks of trimmed lines, without comments and empty rows."""
        for block in self.lines(max_line):
            self._last_line = int(block.numbers[-1])
            lines = _content_of(block, self.comments, self.reading.skipped)
            if len(lines.text):
                yield lines

    def body(self, first: Lines, count: int, others: Iterator[Lines]) -> Iterator[Lines]:
        """The content after a heading, which is `count` lines of its first block; across ranks, this one's share."""
        team = self.options.team
        if team.size == 1:
            yield first.after(count)
            yield from others
            return
        # Each rank has read the start of the file, and has counted what it skipped there.
        heading_end, skipped = int(first.numbers[count - 1]) if count else 0, Counter[str]()
        comments: list[tuple[int, str]] = []
        yield first.after(len(first.text))  # so that every rank has a block
        for block in share_of_lines(self.path, self.options.encoding, _MAX_LINE, team):
            seen = int(block.numbers.searchsorted(self._last_line, "right"))
            if seen:
                lines = split_off_comments(Lines(block.text[:seen], block.numbers[:seen]))[0]
                yield lines.after(int(lines.numbers.searchsorted(heading_end, "right")))
            if seen < len(block.text):
                yield _content_of(block.after(seen), comments, skipped)
        for their_comments, their_skipped in team.gathered((comments, skipped)):
            self.comments += their_comments[: _KEPT_COMMENTS - len(self.comments)]
            self.reading.skipped.update(their_skipped)

    def data(self) -> bytes:
        whole = io.BytesIO()
        while size := whole.write(self.stream.read(_BLOCK_BYTES)):
            self._note_read(0, size)
        return whole.getvalue()

    def seekable(self) -> IO[bytes]:
        return self.stream if self.stream.seekable() and not self.reading.compression else io.BytesIO(self.data())

    def _note_read(self, lines: int, size: int) -> None:
        """This stops a pipe, whose size is not known beforehand. About half of the peak is still to be taken."""
        self._lines, self._size = self._lines + lines, self._size + size
        need = self.cost.of(self._lines, self._size) // 2
        require_memory(need, f"building a graph of the first {self._size / 1e6:,.0f} MB")


def _content_of(block: Lines, kept_comments: list[tuple[int, str]], skipped: Counter[str]) -> Lines:
    lines, comments = split_off_comments(block)
    room = _KEPT_COMMENTS - len(kept_comments)
    kept_comments += zip(comments.numbers[:room].tolist(), comments.text[:room].to_pylist(), strict=True)
    skipped["comment"] += len(comments.text)
    skipped["empty"] += len(block.text) - len(lines.text) - len(comments.text)
    return lines
