"""The right answer. Each parameter is an input or a size of launch.toml; floats arrive as float64."""

import numpy as np


def reference(x: np.ndarray) -> dict[str, np.ndarray]:
    return {"y": np.maximum(x, 0)}
