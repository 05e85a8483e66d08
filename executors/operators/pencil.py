"""The eigenproblem K x = λ M x, with K held as the edges of a graph."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from smgp.executors.arrays.base import Arrays, Block, Network, Sparse, Step
from smgp.hal.formats import Array


def pencil_resolution(arrays: Arrays, norm: float) -> float:
    """The rounding error of an eigenvalue: the energy of a vector's own rounding errors, or the host's arithmetic."""
    return norm * max(arrays.precision.epsilon**2, float(np.finfo(np.float64).eps))


@dataclass
class Pencil:
    """K is positive semidefinite and M positive definite. Only floats can hold a pencil.

    A product with K sums the differences along edges. That cancels nothing, so even float32 resolves eigenvalues far
    below its epsilon.
    """

    arrays: Arrays
    stiffness: Network
    masses: Block  # a column: M's diagonal
    mass_roots: Block
    norm: float  # the largest of K's diagonal entries over M's
    mass_matrix: Sparse | None = None  # if M is not diagonal
    # If K has negative weights or shunts: a similar matrix that has none, from which to build a preconditioner.
    surrogate: Network | None = None

    @property
    def rows(self) -> int:
        rows: int = self.masses.shape[0]
        return rows

    def apply_stiffness(self, out: Block, x: Block) -> None:
        self.arrays.laplacian_step(self.stiffness, out, x, Step(1.0, 0.0, 0.0))

    def apply_mass(self, out: Block, x: Block) -> None:
        if self.mass_matrix is None:
            self.arrays.scale_rows(out, x, self.masses)
        else:
            self.arrays.sparse_product(self.mass_matrix, out, x)

    def residuals(self, out: Block, x: Block, values: Array) -> None:
        """out = K x - M x diag(values)."""
        self.apply_mass(out, x)
        self.arrays.scale_columns_by(out, out, values)
        self.arrays.laplacian_step(self.stiffness, out, x, Step(1.0, 0.0, -1.0), z=out)

    def scaled_residuals(self, out: Block, residuals: Block) -> Block:
        """As they would be for the standard problem M^-1/2 K M^-1/2."""
        self.arrays.scale_rows(out, residuals, self.mass_roots, divide=True)
        return out

    def residual_norms(self, x: Block, scratch: Block, values: Array) -> Array:
        self.residuals(scratch, x, values)
        return self.arrays.column_norms(self.scaled_residuals(scratch, scratch), 2.0)[: len(values)]

    def project_finely(self, x: Block, scratch: Block) -> tuple[Array, Array]:
        """XᵀMX and XᵀKX."""
        arrays, width = self.arrays, x.shape[1]
        products = arrays.empty(width, 2 * width, 2.0)
        for start, multiply in ((0, self.apply_mass), (width, self.apply_stiffness)):
            multiply(scratch, x)
            arrays.inner_products(arrays.columns(products, start, start + width), x, scratch)
        both = arrays.download(products).astype(np.float64)
        arrays.free(products)
        return both[:, :width], both[:, width:]
