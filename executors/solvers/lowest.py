"""The lowest eigenpairs of an operator: choosing a strategy, and going on with another where one falls short."""

from __future__ import annotations

import math
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors.arrays.base import PRECISION, ClampedError
from smgp.executors.arrays.host import HostArrays
from smgp.executors.operators.base import Operator
from smgp.executors.operators.matrices import SparseOperator
from smgp.executors.room import require_vectors
from smgp.executors.solvers import dense, lanczos
from smgp.executors.solvers.chebyshev import AtRoundingError, ChebyshevSolver, TooSlowError
from smgp.executors.solvers.convergence import Goal, Ritz
from smgp.executors.solvers.factorisation import Factorisation, NotDefiniteError, is_cheap_to_factorise
from smgp.executors.solvers.finish import finish
from smgp.executors.solvers.lobpcg import lobpcg
from smgp.executors.solvers.multilevel import Multilevel
from smgp.executors.solvers.results import Basis, Reporter, Solution
from smgp.executors.solvers.shift_invert import has_room_for_shift_invert, shift_invert
from smgp.executors.solvers.start import Start
from smgp.executors.solvers.subspace import block_width
from smgp.hal.formats import Array, Format


class _Crossovers(NamedTuple):
    """Where one strategy overtakes another. The values are shares of the norm.

    A polynomial needs about 1 / sqrt(value) steps and a V-cycle does not. So the multilevel method takes over where
    the block's last value is below a limit.
    """

    large_rows: int  # from here on, the work on a block takes longer than starting it and waiting for it
    slow_value: float
    slow_value_if_small: float
    slow_value_if_expander: float | None
    # Lanczos's narrow block pays where the filter's would be much wider, and few eigenvalues lie below its cutoff.
    krylov_counts: range


_ON_CPU = _Crossovers(5000, 0.015, 2e-4, None, range(32, 129))
# A GPU's steps are cheap beside the host's work in an iteration of LOBPCG or of Lanczos's method.
_ON_GPU = _Crossovers(300_000, 1.2e-3, 5e-5, 1e-4, range(0))
_LEAST_KRYLOV_CUTOFF = 0.15
# In NumPy a V-cycle costs more sparse steps than on OpenCL, and more again if those can be in float32.
_HOST_SHARE, _HOST_SHARE_IF_LOOSE = 1 / 3, 1 / 25
_BALANCED_WIDTH = 80  # at which LOBPCG's dense products take as long as its V-cycle
_LOBPCG_BLOCKS = 10  # of the block's width, that it and the levels hold
_UPPER_MARGIN = 1.03
_DEFINITE_SHIFT = 1e-12  # of the norm; it lifts the null space above a factorisation's rounding errors
# For each column of the block. A factorisation runs on one core, and on larger meshes V-cycles catch up with it.
_FACTORISED_ROWS = 25_000
_FACTOR_SIZE = 50  # numbers that SuperLU holds for each entry of a large mesh


def lowest_eigenpairs(
    operator: Operator, k: int, tolerance: float, rtol: float, reporter: Reporter, guesses: Array | None = None
) -> Solution:
    """The operator must be symmetric, with no negative eigenvalue. `tolerance` is relative to its `norm`.

    `guesses` are columns on the host that approximate some of the vectors.
    """
    # The search for an eigenvalue that hides below a cluster goes as deep as the tolerance, so that follows rtol too.
    tolerance = max(min(tolerance, rtol / 10), operator.arrays.precision.least_tolerance)
    goal = Goal(tolerance * operator.norm, rtol, operator.resolution, operator.rows)
    nulls = min(operator.nullity, k)
    if nulls < k:
        width = block_width(k, nulls, operator.rows)
        require_vectors(operator.arrays, operator.rows, k, (width, width), width)
    start = None if guesses is None else Start.of(operator, guesses, nulls, k)
    return _Problem(operator, k, goal, reporter, nulls, start).solve()


@dataclass
class _Problem:
    operator: Operator
    k: int
    goal: Goal
    reporter: Reporter
    nulls: int
    start: Start | None

    def solve(self) -> Solution:
        operator, arrays = self.operator, self.operator.arrays
        self.reporter.measured(self.nulls, math.inf)
        if self.nulls == self.k:
            zeros, nothing = np.zeros(self.k), Ritz(np.zeros(0), np.zeros(0))
            basis = Basis(operator.null_block(self.k, 2.0), self.k, zeros, zeros, nothing)
            return finish(operator, basis, "components", refine=False)
        if (matrix := dense.matrix_for_lapack(operator, self.k)) is not None:
            self.reporter.count_step()
            return finish(operator, dense.lapack_basis(operator, matrix, self.k, self.nulls), "lapack", False)
        if arrays.format.is_fixed:
            return self._in_fixed_point()
        if solution := self._by_factorising():
            return solution
        crossovers, is_large = self._crossovers, self._is_large
        slow_value = crossovers.slow_value if is_large else crossovers.slow_value_if_small
        if is_large and arrays.is_host:
            slow_value *= _HOST_SHARE_IF_LOOSE if self._is_loose else _HOST_SHARE
        if solution := self._unless_slow(slow_value, sketch=is_large):
            return solution
        preconditioner = Multilevel(operator.pencil(), block_width(self.k, 0, operator.rows))
        if is_large and crossovers.slow_value_if_expander and not preconditioner.coarsens_well:
            solution = self._unless_slow(crossovers.slow_value_if_expander, sketch=False)
        return solution or self._by_lobpcg(preconditioner)

    @property
    def _crossovers(self) -> _Crossovers:
        return _ON_GPU if self.operator.arrays.is_gpu else _ON_CPU

    @property
    def _is_large(self) -> bool:
        return self.operator.rows >= self._crossovers.large_rows

    @property
    def _is_loose(self) -> bool:
        return self.goal.tolerance >= PRECISION[Format.FLOAT32].default_tolerance * self.operator.norm

    def _by_factorising(self) -> Solution | None:
        """On the host, where the factors stay sparse. Such graphs have small eigenvalues, which slow polynomials."""
        operator, arrays, k = self.operator, self.operator.arrays, self.k
        if self.start or not (isinstance(arrays, HostArrays) and isinstance(operator, SparseOperator)):
            return None
        width = block_width(k, 0, operator.rows)
        matrix, shift = arrays.download_sparse(operator.matrix), _DEFINITE_SHIFT * operator.norm
        if not (
            operator.rows <= _FACTORISED_ROWS * width
            and is_cheap_to_factorise(matrix, width)
            and has_room_for_shift_invert(arrays, operator.rows, k, _FACTOR_SIZE * matrix.nnz)
        ):
            return None
        with suppress(NotDefiniteError):
            factorisation = Factorisation(matrix + shift * sp.eye_array(operator.rows, format="csr"), arrays.stats)
            nulls, problem = operator.null_vectors(self.nulls), operator.for_few_products()
            found = shift_invert(problem, factorisation, shift, None, k, self.goal, self.reporter, nulls)
            # A wider block may still find the gap above values that are too tiny to resolve.
            return None if found is None or found.misses(self.goal.rtol).any() else found
        return None

    def _unless_slow(self, slow_value: float, sketch: bool) -> Solution | None:
        """By polynomials. None if they turn out too slow or not accurate enough, and LOBPCG can take over."""
        operator, width = self.operator, block_width(self.k, 0, self.operator.rows)
        slow_below = None
        if operator.has_pencil and operator.arrays.has_room(_LOBPCG_BLOCKS * operator.rows * width, share=0.8):
            slow_below = slow_value * operator.norm * min(1, 2 / (1 + width / _BALANCED_WIDTH)) ** 2
        with suppress(TooSlowError):
            solution = self._narrowed_trial(slow_below, sketch) or self._by_polynomials(operator, slow_below, sketch)
            if self._is_met(solution) or slow_below is None:
                return solution
            operator.arrays.free(solution.vectors)
        return None

    def _in_fixed_point(self) -> Solution:
        # Entries of a large graph's eigenvectors are mostly tiny, and fixed point gains a bit for each
        # halving of their bound. If a vector turns out to be concentrated, the solve starts again.
        bound = min(128 / math.sqrt(self.operator.rows), 1.0)
        try:
            return self._by_polynomials(self.operator, bound=bound)
        except ClampedError:
            if bound == 1:
                raise
            self.operator.arrays.forgive_clamping()
            return self._by_polynomials(self.operator)

    def _narrowed_trial(self, slow_below: float | None, sketch: bool) -> Solution | None:
        """On the host a loose tolerance is first tried in float32, and checked in float64."""
        if self._is_loose and (narrow := self.operator.narrowed()):
            with suppress(AtRoundingError), np.errstate(over="ignore", invalid="ignore"):
                solution = self._by_polynomials(narrow, slow_below, sketch)
                return solution if self._is_met(solution) else None
        return None

    def _by_polynomials(
        self, operator: Operator, slow_below: float | None = None, sketch: bool = False, bound: float = 1.0
    ) -> Solution:
        """The Chebyshev filter, which after a Krylov method has little left to do but test the result."""
        arrays, is_trial = operator.arrays, operator is not self.operator
        solver = ChebyshevSolver(operator, self.k, self.goal, self.reporter, slow_below, is_trial)
        krylov = None
        if sketch and (spectrum := self._sketch(operator, slow_below)):
            solver.likely_upper = _UPPER_MARGIN * spectrum.highest
            krylov = self._krylov_start(operator, spectrum)
        if krylov:
            basis = solver.solve(self.nulls, bound, krylov.vectors, krylov.cutoff)
        else:
            basis = solver.solve(self.nulls, bound, self.start and self.start.copy_in(arrays, bound))
        if is_trial:
            widened = np.c_[self.operator.null_vectors(self.nulls), arrays.download(basis.vectors)[:, self.nulls :]]
            basis = replace(basis, vectors=self.operator.arrays.upload_share(operator.rows, widened, 1.0))
        # The filter's values carry the rounding errors of the assembled matrix.
        rounding = 8 * arrays.precision.epsilon * operator.norm
        is_rough = operator.has_pencil and rounding > self.goal.rtol * basis.values[self.nulls :].min()
        checker = self.operator.for_few_products() if is_trial else self.operator
        return finish(checker, basis, "lanczos" if krylov else "chebyshev", refine=is_trial or is_rough)

    def _sketch(self, operator: Operator, slow_below: float | None) -> lanczos.Sketch | None:
        """None if it has nothing to decide. Raises TooSlowError if the wanted values seem to be small."""
        if self.start and self.start.width == self.k - self.nulls:
            # The guesses say more than a sketch would. If they are poor, the filter soon notices small values itself.
            if slow_below is not None and self.start.largest_value(self.operator) < slow_below / 2:
                raise TooSlowError
            return None
        if slow_below is None and self.k - self.nulls not in self._crossovers.krylov_counts:
            return None
        nulls = operator.null_block(self.nulls, 1.0)
        sketch = lanczos.sketch_spectrum(operator, nulls, self.reporter.count_step)
        operator.arrays.free(nulls)
        if slow_below is not None and sketch.estimate(block_width(self.k, self.nulls, operator.rows)) < slow_below:
            raise TooSlowError
        return sketch if len(sketch.nodes) == lanczos.SKETCH_STEPS else None

    def _krylov_start(self, operator: Operator, sketch: lanczos.Sketch) -> lanczos.KrylovStart | None:
        """Run Lanczos's method, if that looks promising."""
        wanted, width = self.k - self.nulls, block_width(self.k, self.nulls, operator.rows)
        if not (
            self.start is None
            and wanted in self._crossovers.krylov_counts
            and _LEAST_KRYLOV_CUTOFF * operator.norm < sketch.above(width) < sketch.nodes[-1]
            and operator.arrays.has_room(operator.rows * (lanczos.basis_columns(wanted) + 2 * width), share=1 / 3)
        ):
            return None
        nulls = operator.null_block(self.nulls, 1.0)
        start = lanczos.block_lanczos(operator, nulls, wanted, width, sketch, self.goal, self.reporter.count_step)
        operator.arrays.free(nulls)
        return start

    def _by_lobpcg(self, preconditioner: Multilevel) -> Solution:
        operator, arrays = self.operator, self.operator.arrays
        pencil, start = operator.pencil(), self.start and self.start.copy_in(arrays, 1.0)
        if start is not None:
            arrays.scale_rows(start, start, pencil.mass_roots, divide=True)
        nulls = operator.pencil_null_block(self.nulls)
        basis = lobpcg(pencil, preconditioner, self.k, self.goal, self.reporter, nulls, start)
        arrays.scale_rows(basis.vectors, basis.vectors, pencil.mass_roots)
        return finish(operator, basis, preconditioner.method, refine=True)

    def _is_met(self, solution: Solution) -> bool:
        is_accurate = (solution.errors <= self.goal.allowed_errors(solution.values)).all()
        return bool(is_accurate and solution.residuals.max() <= self.goal.tolerance)
