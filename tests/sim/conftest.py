import numpy as np
import pytest

from smgp.golden_models.cases import Case
from smgp.golden_models.discrete_cases import random_case
from smgp.hal import Format, Op
from smgp.hal.isa import SIGNATURES


def discrete_case(op, rng, choices):
    sizes = dict(zip("qnkmcp", rng.choice(choices, 6).tolist(), strict=True))
    sizes |= {"d": max(1, 32 * int(rng.choice(choices)) - int(rng.choice([0, 1, 13, 31]))), "p": sizes["p"] % 7 + 1}
    if op not in (Op.EXTEND, Op.FILTER):
        return random_case(op, rng, sizes, *[rng.integers(sizes["d"])] * (op is Op.PERMUTE))
    n, p = sizes["n"] + 1, sizes["p"]
    indptr = np.cumsum([0, *rng.choice(choices, n)])
    e = int(indptr[-1])
    scalars = rng.integers([p, 2, 2, 3] if op is Op.EXTEND else [p, 2, p])
    codes = {name: rng.integers(2, size=e) for name in ("relations", "labels")}
    nodes = {"indices": rng.integers(n, size=e), "x": rng.integers(n, size=(sizes["m"], p))}
    return random_case(op, rng, sizes | {"n": n, "e": e}, *scalars, indptr=indptr, **codes, **nodes)


@pytest.fixture
def drawn_case():
    """Sizes on either side of those that the RTL is built around, with any shift."""

    def draw(op, seed, sizes=(0, 1, 2, 15, 16, 17, 31, 32, 33, 48, 64, 65)):
        rng, signature = np.random.default_rng([op, seed]), SIGNATURES[op]
        if not signature.takes_numbers:
            return discrete_case(op, rng, sizes)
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
