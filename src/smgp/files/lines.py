"""Text files as numbered lines and fields, in Arrow arrays, so that no Python code runs for each line."""

from __future__ import annotations

import csv
import io
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smgp.executors.operators.graphs import weight_problem
from smgp.executors.ranks.rows import index_type
from smgp.hal.formats import Array

Strings = Any  # an Arrow array of strings

SPACE = " "  # as a separator, any run of blanks
_BLOCK_CHARACTERS = 4 << 20
_COMMENT = r'^\s*(#|%|//|"# )'
_NO_CONTENT = rf'{_COMMENT}|^([\s,;|]|"")*$'
_NUMBER = r"^[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf|infinity)$"
_MINUS_SIGN = "\u2212"
_AMBIGUOUS_COMMA = r"^[+-]?[1-9]\d{0,2},\d{3}$"


class Places(Protocol):
    """Where in the file each of some fields stands."""

    def refuse(self, bad: Any, problem: str) -> None:
        """Raise for the first field that the mask `bad` marks, if any."""


class Lines(NamedTuple):
    text: Strings
    numbers: Array

    def after(self, count: int) -> Lines:
        return Lines(self.text[count:], self.numbers[count:])

    def without(self, unwanted: Any) -> Lines:
        keep = ~np.asarray(unwanted)
        return self if keep.all() else Lines(self.text.filter(keep), self.numbers[keep])

    def repeated(self, counts: Array) -> RepeatedLines:
        """Each line `counts` times, so that a fault in one of its many fields can be traced to it."""
        return RepeatedLines(self, np.cumsum(counts))

    def refuse(self, bad: Any, problem: str) -> None:
        """Raise for the first line that the mask `bad` marks, if any."""
        for position in np.flatnonzero(np.asarray(bad))[:1]:
            raise ValueError(f"line {self.numbers[position]}: {problem}: {self.text[position].as_py()[:80]!r}")


class RepeatedLines(NamedTuple):
    lines: Lines
    stops: Array

    def refuse(self, bad: Any, problem: str) -> None:
        for position in np.flatnonzero(np.asarray(bad))[:1]:
            self.lines.after(int(np.searchsorted(self.stops, position, side="right"))).refuse([True], problem)


def text_blocks(stream: IO[bytes], encoding: str | None, max_line: int) -> Iterator[str]:
    """The text in blocks of whole lines, from one pass over the stream, which may be a pipe."""
    text = io.TextIOWrapper(stream, encoding or "utf-8")
    try:
        block = text.read(_BLOCK_CHARACTERS).removeprefix("\ufeff")
        # UTF-16 without a byte order mark decodes as UTF-8, with a NUL beside each letter.
        if "\0" in block[:4]:
            raise UnicodeError
        while block:
            yield block + text.readline(max_line)
            block = text.read(_BLOCK_CHARACTERS)
    except UnicodeError:
        raise ValueError(
            f"it is not {encoding or 'UTF-8'} text; name its encoding, such as --encoding utf-16 for Excel's Unicode "
            "text or --encoding cp1252 for its CSV (encoding= in Python)"
        ) from None
    finally:
        if not stream.closed:
            text.detach()


def numbered_lines(blocks: Iterable[str], max_line: int, count: int = 0) -> Iterator[Lines]:
    """This many lines come before the blocks."""
    for block in blocks:
        text = pc.split_pattern(pa.array([block.removesuffix("\n")]), "\n").flatten()
        lines = Lines(text, count + 1 + np.arange(len(text)))
        too_long = pc.greater_equal(pc.binary_length(text), max_line)
        lines.refuse(too_long, f"the line has more than {max_line:,} characters")
        count += len(text)
        yield lines


def split_off_comments(block: Lines) -> tuple[Lines, Lines]:
    """The lines with content, trimmed, and the comments. Empty rows are in neither."""
    # The expression is slow, so it sees only the lines that start with something other than a word.
    starts = pc.binary_slice(pc.ascii_ltrim(block.text, '"').view(pa.binary()), 0, 1).view(pa.string())
    skipped = ~np.asarray(pc.ascii_is_alnum(starts))
    skipped[skipped] = pc.match_substring_regex(block.text.filter(skipped), _NO_CONTENT)
    lines, others = block.without(skipped), block.without(~skipped)
    comments = others.without(pc.invert(pc.match_substring_regex(others.text, _COMMENT)))
    # A leading tab stays: it may mark an empty first column.
    return lines._replace(text=pc.ascii_ltrim(pc.utf8_rtrim_whitespace(lines.text), " ")), comments


def split_fields(text: Strings, separator: str) -> Any:
    """An Arrow array with the list of fields of each line."""
    if _may_contain(text, b"#"):
        # Where names may hold blanks, only a number can come before a comment.
        text = pc.replace_substring_regex(text, r"()\s# .*" if separator == SPACE else r"(\d)\s+# .*", r"\1")
    text = (pc.ascii_trim if separator == SPACE else pc.ascii_rtrim)(text, separator + " \t")
    fields = pc.ascii_split_whitespace(text) if separator == SPACE else pc.split_pattern(text, separator)
    values = fields.values if separator == SPACE else _trimmed(fields.values)
    quoted = pc.starts_with(values, '"')
    if pc.any(quoted).as_py():
        unquoted = pc.ascii_trim(values, '"')
        stripped = np.asarray(pc.binary_length(values)) - np.asarray(pc.binary_length(unquoted))
        if (stripped != 2 * np.asarray(quoted)).any() or _may_contain(unquoted, b'"'):
            return _split_quoted(text, separator)
        values = _trimmed(unquoted)
    return pa.ListArray.from_arrays(fields.offsets, values)


def _trimmed(text: Strings) -> Strings:
    return pc.ascii_trim_whitespace(text) if _may_contain(text, b" \t\v\f") else text


def _may_contain(text: Strings, characters: bytes) -> bool:
    """A search of the array's buffer, which is far quicker than one in each string. A slice shares its parent's."""
    data = bytes(text.buffers()[2] or b"")
    return any(character in data for character in characters)


def _split_quoted(text: Strings, separator: str) -> Any:
    """The slow path, for quoted separators or quotes. Each line is parsed alone, so an open quote ends with it."""
    lines = (pc.replace_substring(text, "\t", " ") if separator == SPACE else text).to_pylist()
    rows = (next(csv.reader((line,), delimiter=separator, skipinitialspace=True)) for line in lines)
    return pa.array(([field.strip() for field in row] for row in rows), pa.list_(pa.string()))


def column(fields: Any, position: int) -> Strings:
    """One field of each line; all must have it."""
    return fields.values.take(np.asarray(fields.offsets)[:-1] + position)


def field_counts(fields: Any) -> Array:
    return np.asarray(pc.list_value_length(fields))


def parse_positions(lines: Places, text: Strings, count: int, what: str) -> Array:
    """Numbers from 1 to `count`, as positions from 0."""
    problem = f"{what} must be integers from 1 to {count}"
    lines.refuse(pc.or_(pc.invert(pc.ascii_is_decimal(text)), pc.greater(pc.binary_length(text), 18)), problem)
    numbers = np.asarray(text.cast(pa.int64()))
    lines.refuse((numbers < 1) | (numbers > count), problem)
    return np.asarray(numbers - 1, index_type(count))


def parse_numbers(lines: Places, text: Strings, what: str) -> Array:
    """With a decimal point or an unambiguous decimal comma. They may be NaN or infinite."""
    if _may_contain(text, _MINUS_SIGN.encode()):
        text = pc.replace_substring(text, _MINUS_SIGN, "-")
    if _may_contain(text, b",") and pc.any(has_comma := pc.match_substring(text, ",")).as_py():
        has_dot = pc.match_substring(text, ".")
        lines.refuse(pc.and_(has_comma, has_dot), f"the {what} has a separator for thousands; write it without")
        lines.refuse(has_dot, f"other {what}s have a comma, so this one's dot may mark thousands")
        ambiguous = pc.match_substring_regex(text, _AMBIGUOUS_COMMA)
        if not pc.any(pc.and_not(has_comma, ambiguous)).as_py():
            lines.refuse(ambiguous, f"the {what}'s comma may mark decimals or thousands; write it with a point")
        text = pc.replace_substring(text, ",", ".")
    try:
        return np.asarray(text.cast(pa.float64()))
    except pa.ArrowInvalid:
        lines.refuse(
            pc.invert(pc.match_substring_regex(text, _NUMBER, ignore_case=True)), f"the {what} is not a number"
        )
        raise


def parse_weights(lines: Places, text: Strings) -> Array:
    """Finite, non-negative numbers."""
    weights = parse_numbers(lines, text, "weight")
    bad = ~(weights >= 0) | np.isinf(weights)
    lines.refuse(bad, weight_problem(weights[bad.argmax()]) if bad.any() else "")
    return weights
