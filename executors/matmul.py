"""The product of two host matrices, of any magnitude, in a workspace's format."""

from __future__ import annotations

import numpy as np

from smgp.executors.scaling import column_exponents, restore_scale
from smgp.executors.workspace import Workspace
from smgp.hal.formats import Array

# Rows and columns within this many binary orders of 1 multiply safely in float32 as they are.
_SAFE_EXPONENT = 40


def multiply(space: Workspace, a: Array, b: Array) -> Array:
    row_exponents, col_exponents = column_exponents(a.T)[:, None], column_exponents(b)
    widest = max(np.abs(row_exponents).max(initial=0), np.abs(col_exponents).max(initial=0))
    if not space.format.is_fixed and widest <= _SAFE_EXPONENT:
        return _product(space, a, b, 1.0)
    a, b = np.ldexp(a, -row_exponents, dtype=np.float64), np.ldexp(b, -col_exponents, dtype=np.float64)
    # By the Cauchy-Schwarz inequality no element of the product passes this, so none can clamp.
    bound = np.linalg.norm(a, axis=1).max(initial=1) * np.linalg.norm(b, axis=0).max(initial=1)
    return restore_scale(_product(space, a, b, float(bound)), row_exponents + col_exponents)


def _product(space: Workspace, a: Array, b: Array, bound: float) -> Array:
    out = space.zeros(a.shape[0], b.shape[1], bound)
    space.matmul(out, space.upload(a, 1.0), space.upload(b, 1.0))
    return space.download(out)
