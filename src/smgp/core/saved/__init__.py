"""Files that hold a whole graph: our archive, which docs/files.md describes, and SMGP's JSON form."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager

FORMAT, VERSION = "smgp-graph", 1


@contextmanager
def without_collecting() -> Iterator[None]:
    """Making many containers sets off searches for garbage, which find none and take as long as the work."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
