import numpy as np
import pytest

from smgp.golden_models.cases import Case
from smgp.hal import Format, Op
from smgp.hal.isa import SIGNATURES


@pytest.fixture
def drawn_case():
    """Sizes on either side of those that the RTL is built around, with any shift."""

    def draw(op, seed, sizes=(0, 1, 2, 15, 16, 17, 31, 32, 33, 48, 64, 65)):
        rng, signature = np.random.default_rng([op, seed]), SIGNATURES[op]
        n, k, w = rng.choice(sizes, 3).tolist()
        indptr = np.cumsum([0, *rng.choice([0, 1, 2, 16, 32], n)])
        named = {"1": 1, "n": n, "k": k, "w": w, "e": indptr[-1]}
        options = frozenset(option for option in signature.options if rng.random() < 0.5)
        limit = 2 ** rng.choice([3, 16, 31])
        pattern = {"indptr": indptr[None], "indices": rng.integers(0, max(n, 1), (1, indptr[-1]))}
        arrays = {}
        for operand in signature.operands:
            if operand.format:
                arrays[operand.name] = pattern[operand.name].astype(np.int32)
            elif not operand.optional or rng.random() < 0.6:
                array = rng.integers(-limit, limit, (named[operand.rows], named[operand.cols]), np.int32)
                arrays[operand.name] = array.T if f"transpose_{operand.name}" in options else array
        shifts = [int(rng.integers(most + 1)) for most in (signature.max_shift, signature.max_scalar_shift)]
        return Case(
            op,
            Format.Q8_24,
            arrays,
            tuple(rng.integers(-limit, limit, len(signature.scalars)).tolist()),
            *shifts,
            options,
            seed * signature.seeded,
            formats={"x": Format.Q16_16} if op is Op.CONVERT else dict.fromkeys(pattern, Format.INDEX),
            padded=bool(seed % 2),
        )

    return draw
