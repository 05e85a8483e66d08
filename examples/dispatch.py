"""Write a product in the plainest way, and let it run wherever it is fastest."""

import numpy as np

from smgp import optimize


@optimize("matmul")
def by_loops(a, b):
    product = np.zeros((len(a), b.shape[1]), a.dtype)
    for i in range(len(a)):
        for j in range(b.shape[1]):
            product[i, j] = (a[i] * b[:, j]).sum()
    return product


a, b = np.random.default_rng(0).standard_normal((2, 256, 256), np.float32)
result = by_loops(a, b)  # the first call at this size checks and times the candidates

decision = by_loops.explain(a, b)
for candidate in decision.candidates:
    print(f"{candidate.name}: {candidate.note or f'{candidate.median_ms:.2f} ms'}")
print(f"by_loops runs on {decision.device}, because {decision.reason}")
print(f"Its result and NumPy's agree: {np.allclose(result, a @ b, atol=1e-4)}")
