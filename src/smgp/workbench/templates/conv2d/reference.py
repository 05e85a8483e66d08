"""The right answer. Each parameter is an input or a size of launch.toml; floats arrive as float64."""

import numpy as np


def reference(x: np.ndarray, weights: np.ndarray, stride: int, padding: int, out_side: int) -> dict[str, np.ndarray]:
    padded = np.pad(x, [(0, 0), (0, 0), (padding, padding), (padding, padding)])
    y = np.zeros((len(x), len(weights), out_side, out_side))
    for u, v in np.ndindex(weights.shape[2:]):
        pixels = padded[:, :, u::stride, v::stride][:, :, :out_side, :out_side]
        y += np.einsum("fc,ncij->nfij", weights[:, :, u, v], pixels, optimize=True)
    return {"y": y}
