"""A file of measurements that can be made again: versioned JSON, written atomically under a lock."""

from __future__ import annotations

import json
import logging
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from smgp.hal.atomic import replacing

Entry = dict[str, Any]
_LOCK_SECONDS = 10

_log = logging.getLogger("smgp")


class NewerStoreError(ValueError):
    """The file belongs to a later release, and must be left as it is."""


@cache
def warn_once(message: str) -> None:
    """Log a warning once, where it would otherwise repeat for every new shape class."""
    _log.warning("%s", message)


class Store(NamedTuple):
    path: Path
    name: str  # of the list of entries in the file
    version: int

    def entries(self) -> list[Entry]:
        """Oldest first. A damaged file counts as empty."""
        try:
            content = json.loads(self.path.read_bytes())
            version = content["version"]
            entries = list(content[self.name]) if version == self.version else []
        except FileNotFoundError:
            return []
        except (ValueError, KeyError, TypeError, RecursionError):
            warn_once(f"{self.path} is damaged; its {self.name} will have to be made again")
            return []
        if isinstance(version, int) and version > self.version:
            raise NewerStoreError(
                f"{self.path} has version {version}, from a later release; this one reads {self.version}"
            )
        return [entry for entry in entries if isinstance(entry, dict)]

    def rewrite(self, change: Callable[[list[Entry]], list[Entry]]) -> list[Entry]:
        """Replace the entries by what `change` makes of them, and return the old ones."""
        from filelock import FileLock  # slow to import, and most programs only read

        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{self.path}.lock", timeout=_LOCK_SECONDS):
            old = self.entries()
            with replacing(self.path) as stream:
                stream.write(json.dumps({"version": self.version, self.name: change(old)}).encode())
        return old

    def check_writable(self) -> None:
        """Raise now what `rewrite` would raise after the measuring."""
        self.rewrite(lambda entries: entries)

    def clear(self) -> list[Entry]:
        """Remove all entries, and return them."""
        return self.rewrite(lambda _: []) if self.path.exists() else []
