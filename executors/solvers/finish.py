"""What follows every strategy: a last Rayleigh-Ritz step, the order, the signs, and residuals measured afresh."""

from __future__ import annotations

import math

import numpy as np

from smgp.executors.operators.base import Operator
from smgp.executors.operators.pencil import Pencil
from smgp.executors.solvers.results import Basis, Solution
from smgp.executors.solvers.small import ritz_pairs, small_problem

_PROBE_SEED = 2**32 - 1


def finish(problem: Operator | Pencil, basis: Basis, method: str, refine: bool) -> Solution:
    """With `refine`, the vectors are made orthonormal again and the values are measured afresh."""
    arrays, (rows, width), k = problem.arrays, basis.vectors.shape, len(basis.values)
    vectors = arrays.zeros(rows, width, basis.bound)
    values, transform = basis.values, np.eye(k)
    if refine:
        gram, projected = problem.project_finely(basis.vectors, vectors)
        size = k + basis.extra
        noise = 2 * float(np.finfo(np.float64).eps) * problem.norm
        with small_problem(arrays):
            values, transform = ritz_pairs(gram[:size, :size], projected[:size, :size], basis.nulls, noise)
        values, transform = values[:k], transform[:, :k]
        transform[: basis.nulls, : basis.nulls] = np.eye(basis.nulls)

    # Unlike a vector's largest entry, its product with a fixed random vector has no ties on symmetric
    # graphs, so all devices agree on it.
    probe, products = arrays.zeros(rows, 1, basis.bound), arrays.zeros(width, 1, 1.0)
    arrays.portable_random(probe, 1 / math.sqrt(rows), _PROBE_SEED)
    arrays.inner_products(products, basis.vectors, probe)
    signs = np.where(arrays.download(products)[: len(transform), 0] @ transform < 0, -1.0, 1.0)
    signs[: basis.nulls] = 1

    values = np.clip(values, 0, problem.upper if isinstance(problem, Operator) else None)
    order = np.argsort(values, kind="stable")
    if width > k:
        arrays.free(vectors)
        vectors = arrays.zeros(rows, k, basis.bound)
    rotation = arrays.upload((transform * signs)[:, order], 1.0)
    arrays.matmul(vectors, arrays.columns(basis.vectors, 0, len(transform)), rotation)
    residuals = problem.residual_norms(vectors, arrays.columns(basis.vectors, 0, k), values[order])
    arrays.free(basis.vectors, probe)
    errors = np.where(np.arange(k) < basis.nulls, 0, basis.errors)[order]
    return Solution(values[order], vectors, residuals, errors, basis.spare, method)
