"""The right answer. Each parameter is an input or a size of launch.toml; floats arrive as float64."""

import numpy as np
from scipy.sparse import csr_array


def inputs(rng: np.random.Generator, rows: int, entries: int) -> dict[str, np.ndarray]:
    """The inputs that cannot be just any numbers: rows of uneven length, with entries in random columns."""
    row, col = np.divmod(np.sort(rng.integers(rows * rows, size=entries)), rows)
    return {"indptr": np.searchsorted(row, np.arange(rows + 1)), "indices": col}


def reference(indptr: np.ndarray, indices: np.ndarray, values: np.ndarray, x: np.ndarray) -> dict[str, np.ndarray]:
    return {"y": csr_array((values, indices, indptr), shape=(len(x), len(x))) @ x}
