"""The right answer. Each parameter is an input or a size of launch.toml; floats arrive as float64."""

import numpy as np


def reference(a: np.ndarray, b: np.ndarray) -> dict[str, np.ndarray]:
    return {"c": np.maximum(a @ b, 0)}
