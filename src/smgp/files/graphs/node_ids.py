"""Turning the names at the ends of edges into node ids and row numbers: integers ascending, others as they appear."""

from __future__ import annotations

import re
from collections.abc import Hashable, Sequence
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from smgp.files.lines import Strings
from smgp.hal.formats import Array

# The ids in row order, and an array of two rows: the positions of the sources and of the targets among them.
Numbered = tuple[Sequence[Hashable], Array]

INTEGER = r"^(0|-?[1-9][0-9]{0,17})$"
# Also what NumPy and spreadsheets make of integers: 7.0, 7.000e+00.
_WHOLE_NUMBER = r"^-?(0|[1-9]\d*)(\.0*|(\.\d+)?[eE]\+\d\d?)?$"


def distinct_names(columns: Sequence[Strings]) -> tuple[Strings, Array]:
    """The distinct names in the sources' blocks and then the targets', and each end's position among them."""
    text = pa.chunked_array(columns)
    # Integers are several times as fast to tell apart.
    names, ends = _encoded(text.cast(pa.int64()) if all(map(_are_plain_integers, columns)) else text)
    return names.cast(pa.string()), ends


def _are_plain_integers(text: Strings) -> bool:
    """Whether all are digits, with no leading zero, and fit in int64."""
    if not pc.all(pc.ascii_is_decimal(text), min_count=0).as_py():
        return False
    lengths = np.asarray(pc.binary_length(text))
    return bool(lengths.max(initial=0) <= 18 and (lengths[np.asarray(pc.starts_with(text, "0"))] == 1).all())


def _encoded(values: Any) -> tuple[Any, Array]:
    if pa.types.is_integer(values.type):
        lowest, highest = pc.min_max(values).as_py().values()
        if (
            len(values) and lowest >= 0 and highest < min(len(values), 2**31)
        ):  # a table with a place for each is faster than hashing
            is_used = np.zeros(highest + 1, bool)
            for chunk in values.chunks:
                is_used[np.asarray(chunk)] = True
            positions = np.cumsum(is_used, dtype=np.int32) - 1
            ends = np.concatenate([positions[np.asarray(chunk)] for chunk in values.chunks])
            return pa.array(np.flatnonzero(is_used)), ends.reshape(2, -1)
    chunks = values.dictionary_encode().chunks or [pa.array([], values.type).dictionary_encode()]
    return chunks[-1].dictionary, np.concatenate([np.asarray(chunk.indices) for chunk in chunks]).reshape(2, -1)


def integers_or_text(names: Strings, ends: Array, line_numbers: Array) -> Numbered:
    """Integers if all names are; a few words among integers count as damage."""
    if pc.all(pc.match_substring_regex(names, INTEGER), min_count=0).as_py():
        return _ascending(np.asarray(names.cast(pa.int64())), ends)
    if (whole := np.asarray(pc.match_substring_regex(names, _WHOLE_NUMBER))).all():
        decimals = [Decimal(name) for name in names.to_pylist()]
        if all(value == value.to_integral_value() for value in decimals):
            return _ascending(np.array([int(value) for value in decimals], object), ends)
    is_word = ~whole & ~np.asarray(pc.utf8_is_decimal(names))
    strays = np.flatnonzero(is_word[ends].any(axis=0))
    if 0 < len(strays) <= max(ends.shape[1] // 100, is_word.sum() == 1 < ends.shape[1]):
        stray = next(end for end in ends[:, strays[0]] if is_word[end])
        raise ValueError(
            f"line {line_numbers[strays[0]]}: the node {names[stray].as_py()[:80]!r} is not an integer like "
            "the others; if it is meant, pass --text-ids (text_ids=True in Python)"
        )
    return as_text(names, ends)


def _ascending(values: Array, ends: Array) -> Numbered:
    if (values[1:] > values[:-1]).all():
        return values.tolist(), ends
    ids, positions = np.unique(values, return_inverse=True)
    return ids.tolist(), positions.astype(np.int32)[ends]


def as_text(names: Strings, ends: Array) -> Numbered:
    in_file_order = ends.T.ravel()
    first_seen = np.full(len(names), len(in_file_order), np.uint32)
    np.minimum.at(first_seen, in_file_order, np.arange(len(in_file_order), dtype=np.uint32))
    order = np.argsort(first_seen)
    return names.take(order).to_pylist(), np.argsort(order).astype(np.int32)[ends]


def number_values(sources: Any, targets: Any) -> Numbered:
    """For two arrays or lists of any hashable values, which keep their types."""
    ends = [_whole_floats_as_integers(end) for end in (sources, targets)]
    are_integers = all(isinstance(end, np.ndarray) and end.dtype.kind in "iu" for end in ends)
    if are_integers and len(sources) and np.result_type(*ends).kind != "f":  # int64 and uint64 would join as floats
        values, positions = _encoded(pa.chunked_array([np.concatenate(ends)]))
        return _ascending(np.asarray(values), positions)
    rows: dict[Hashable, int] = {}
    pairs = zip(*(end.tolist() if isinstance(end, np.ndarray) else end for end in ends), strict=True)
    try:
        positions = np.fromiter((rows.setdefault(node, len(rows)) for pair in pairs for node in pair), np.int32)
    except TypeError as error:
        raise ValueError(f"a node's id must be hashable ({error})") from None
    if all(type(node) is int or isinstance(node, np.integer) for node in rows):
        return _ascending(np.array([int(node) for node in rows], object), positions.reshape(-1, 2).T)  # type: ignore[call-overload]
    return list(rows), positions.reshape(-1, 2).T


def _whole_floats_as_integers(values: Any) -> Any:
    """An array that also holds weights, or a column that had gaps, has its integers as floats."""
    is_float = isinstance(values, np.ndarray) and values.dtype.kind == "f"
    return (
        values.astype(np.int64) if is_float and ((values == np.rint(values)) & (abs(values) < 2**53)).all() else values
    )


def declared_ids(names: Sequence[Any], text_ids: bool) -> Sequence[Hashable]:
    """The ids of nodes that a file lists, in its order: integers if all names are."""
    text = [str(name) for name in names]
    return text if text_ids or not all(re.match(INTEGER, name) for name in text) else [int(name) for name in text]
