"""The main job: find the communities of a graph from its smallest Laplacian eigenpairs.

Runs on $SMGP_DEVICE, by default the golden model, and checks the result against dense LAPACK.
"""

import os
import sys
import time

import numpy as np
import scipy.sparse as sp

from smgp.core.graph import SpectralMemoryGraph
from smgp.core.spectral import SpectralMethods
from smgp.hw.executor import HWExecutor

NODES, COMMUNITIES, EDGES, K = 2000, 5, 16_000, 8

rng = np.random.default_rng(0)
size = NODES // COMMUNITIES
sources = rng.integers(0, NODES, EDGES)
neighbours = sources // size * size + rng.integers(0, size, EDGES)
targets = np.where(rng.random(EDGES) < 0.9, neighbours, rng.integers(0, NODES, EDGES))
adjacency = sp.coo_array((np.ones(EDGES), (sources, targets)), shape=(NODES, NODES))

with HWExecutor(os.environ.get("SMGP_DEVICE", "model")) as executor:
    graph = SpectralMemoryGraph.from_scipy(adjacency, executor)
    spectral = SpectralMethods(graph, num_eigenvalues=K)
    start = time.perf_counter()
    values, _ = spectral.compute_eigen()
    seconds, instructions = time.perf_counter() - start, executor.stats.device.total()
    labels = spectral.spectral_clustering(COMMUNITIES)

exact = np.linalg.eigvalsh(SpectralMethods(SpectralMemoryGraph.from_scipy(adjacency)).compute_laplacian().toarray())
print(f"A graph of {NODES:,} nodes in {COMMUNITIES} planted communities")
print(f"Solved on {executor.device} in {executor.format}: {instructions} instructions, {seconds:.2f} s\n")
print("   eigenvalue  LAPACK      error")
for index, (value, reference) in enumerate(zip(values, exact, strict=False)):
    print(f"{index}  {value:.8f}  {abs(reference):.8f}  {abs(value - reference):.0e}")
recovered = np.mean(labels == np.arange(NODES) // size)
print(f"\nSpectral clustering puts {recovered:.1%} of the nodes in their planted community.")
sys.exit(0 if np.abs(values - exact[:K]).max() <= 1e-5 else "The eigenvalues are wrong.")
