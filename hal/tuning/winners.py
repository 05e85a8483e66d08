"""The stored winners of `smgp tune`."""

from __future__ import annotations

import os
from pathlib import Path
from typing import NamedTuple

from smgp.hal.cache_folder import cache_folder
from smgp.hal.device import DeviceInfo
from smgp.hal.formats import Format
from smgp.hal.tuning.store import Entry, NewerStoreError, Store, warn_once

STORE_VERSION = 1
MOST_WINNERS = 2000  # the oldest go first
_SIGNIFICANT_BITS = 3

# A configuration's parameters by name. Those in capitals are the kernel's #defines, or its group size.
Knobs = dict[str, int | str]


def size_class(size: int) -> int:
    """The size rounded up to one of four steps in each doubling."""
    step = 1 << max(0, int(size).bit_length() - _SIGNIFICANT_BITS)
    return -(-int(size) // step) * step


class Key(NamedTuple):
    """What a winner holds for. Two GPUs of one model share theirs."""

    device: str
    driver: str
    operation: str  # an instruction, or the operator of a user's kernel
    format: str
    shape_class: str
    kernel: str = ""  # for a user's kernel, a hash of its source and launch

    @classmethod
    def on(cls, device: DeviceInfo, operation: str, format: Format, shape_class: str, kernel: str = "") -> Key:
        return cls(device.description, device.driver, operation, format.value, shape_class, kernel)


class Winner(NamedTuple):
    key: Key
    configuration: Knobs
    default_ms: float
    best_ms: float

    def entry(self) -> Entry:
        return self.key._asdict() | dict(zip(self._fields[1:], self[1:], strict=True))


def store() -> Store:
    path = Path(os.environ.get("SMGP_WINNERS") or cache_folder() / "winners.json").absolute()
    return Store(path, "winners", STORE_VERSION)


def load() -> list[Winner]:
    """Oldest first. A damaged entry is skipped."""
    return _parsed(store().entries())


def configurations() -> dict[Key, Knobs]:
    """For those who can do without: a store that cannot be read gives a warning, and no winners."""
    try:
        return {winner.key: winner.configuration for winner in load()}
    except (OSError, NewerStoreError) as error:
        warn_once(f"Kernels run in their default configurations: {error}")
        return {}


def replace(key: Key, winner: Winner | None) -> None:
    """Put this winner, or none, in the place of the key's."""

    def change(entries: list[Entry]) -> list[Entry]:
        others = [entry for entry in entries if any(entry.get(name) != part for name, part in key._asdict().items())]
        return [*others, *([winner.entry()] if winner else [])][-MOST_WINNERS:]

    store().rewrite(change)


def clear() -> int:
    """Empty the store, and return how many winners it held."""
    return len(_parsed(store().clear()))


def _parsed(entries: list[Entry]) -> list[Winner]:
    def is_sound(entry: Entry) -> bool:
        knobs = entry.get("configuration")
        return (
            all(isinstance(entry.get(name), str) for name in Key._fields)
            and all(isinstance(entry.get(name), int | float) for name in ("default_ms", "best_ms"))
            and isinstance(knobs, dict)
            and all(isinstance(value, int | str) for value in knobs.values())
        )

    return [
        Winner(Key(*map(entry.__getitem__, Key._fields)), *map(entry.__getitem__, Winner._fields[1:]))
        for entry in filter(is_sound, entries)
    ]
