"""`smgp spectral --clusters` gives the clusters that Python gives, whatever the graph and the number format."""

import json

import numpy as np
import pytest
import scipy.sparse as sp
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.neighbors import kneighbors_graph
from sklearn.preprocessing import scale
from support import CARDS, REAL_DEVICES, path_graph
from typer.testing import CliRunner

from smgp import SpectralMethods
from smgp.cli.app import app
from smgp.executors.clustering.graph import GraphSolver

IN_FLOATS = ["software", *(name for name in REAL_DEVICES if name != "model")]
SIMULATED = [name for name in CARDS if name == "sim"]


@pytest.fixture
def clusters(tmp_path):
    def clusters_(graph, count, options):
        """The labels, and the command's report. `graph` is a matrix or a file."""
        if not isinstance(graph, type(tmp_path)):
            sp.save_npz(tmp_path / "graph.npz", sp.csr_array(graph))
            graph = tmp_path / "graph.npz"
        arguments = "spectral", graph, "--clusters", count, "--out", tmp_path / "r.npz", "--json", *options.split()
        report = CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout
        with np.load(tmp_path / "r.npz") as stored:
            return stored["clusters"], json.loads(report)

    return clusters_


def cliques(*sizes):
    return sp.block_diag([sp.csr_array(1 - np.eye(size)) for size in sizes], "csr")


@pytest.mark.parametrize("name", IN_FLOATS)
def test_isolated_nodes_do_not_use_up_clusters(clusters, name):
    points, digits = datasets.load_digits(return_X_y=True)
    graph = kneighbors_graph(points, 10)
    graph = sp.block_diag([(graph + graph.T) / 2, sp.csr_array((5, 5))])
    labels, report = clusters(graph, 10, f"--device {name}")
    assert (report["components"], len(report["eigenvalues"])) == (6, 8)
    assert adjusted_rand_score(digits, labels[:-5]) > 0.75


@pytest.mark.parametrize("name", IN_FLOATS)
def test_loops_do_not_count(clusters, name):
    points, wines = datasets.load_wine(return_X_y=True)
    labels, _ = clusters(rbf_kernel(scale(points), gamma=1), 3, f"-k 3 --device {name}")
    assert adjusted_rand_score(wines, labels) > 0.43


@pytest.mark.parametrize("name", IN_FLOATS)
def test_the_large_component_of_an_email_network_is_divided(clusters, real_graphs, name):
    sizes = clusters(real_graphs / "email-Eu-core.txt", 10, f"--device {name}")[1]["cluster_sizes"]
    assert len(sizes) == 10
    assert 5 < min(sizes) <= max(sizes) <= 529


@pytest.mark.parametrize("name", IN_FLOATS)
def test_a_long_path_is_cut_into_stretches(clusters, name):
    labels, _ = clusters(path_graph(10_000), 4, f"-k 2 --device {name}")
    assert np.diff(labels)[np.diff(labels) != 0].tolist() == [1, 1, 1]


@pytest.mark.parametrize(("loops", "options"), [(0, "-k 2"), (0, "-k 9"), (1, "--unnormalized")])
def test_a_connected_graph_is_solved_once(clusters, monkeypatch, loops, options):
    graph = kneighbors_graph(datasets.load_wine().data, 12) * 7 + loops * sp.eye_array(178)
    methods = SpectralMethods(sp.csr_array(graph))
    methods.compute_laplacian(normalized=not loops)
    expected = methods.spectral_clustering(5)
    monkeypatch.delattr(GraphSolver, "clusters")
    assert clusters(graph, 5, f"{options} --device software")[0].tolist() == expected.tolist()


@pytest.mark.parametrize("options", ["model --format q8.24", "model --format q16.16", *SIMULATED])
@pytest.mark.parametrize("strays", [0, 1], ids=["one solve", "two solves"])
def test_fixed_point(clusters, options, strays):
    graph = sp.block_diag([cliques(5, 7, 6) + path_graph(18), sp.csr_array((strays, strays))])
    labels, _ = clusters(graph, 3, f"-k 2 --rtol 0.1 --device {options}")
    assert labels.tolist() == [0] * 5 + [1] * 7 + [2] * 6 + [1] * strays


def test_one_cluster_and_too_few(clusters):
    assert clusters(path_graph(5), 1, "--device software")[1]["cluster_sizes"] == [5]
    _, report = clusters(cliques(9, 8, 7), 2, "--device software")
    assert report["cluster_sizes"] == [9, 15]
    assert ["3 components" in warning for warning in report["warnings"]] == [True]
