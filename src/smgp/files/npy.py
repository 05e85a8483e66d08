"""Dense matrices in NumPy's .npy format."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from smgp.executors.scaling import real_array
from smgp.hal.atomic import replacing
from smgp.hal.formats import Array


def read_matrix(path: Path) -> Array:
    try:
        # Mapping checks the file against the size that its header declares, before any memory is taken.
        stored = np.lib.format.open_memmap(path, mode="r")
    except (ValueError, EOFError) as error:
        raise ValueError(f"{path}: it is cut off, or is not a .npy file of numbers ({error})") from None
    return real_array(stored, str(path))


def write_matrix(path: Path, matrix: Array) -> None:
    with replacing(path) as stream:
        np.save(stream, matrix)
