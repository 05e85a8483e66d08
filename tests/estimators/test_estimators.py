"""`SpectralClustering` and `SpectralEmbedding`, against scikit-learn's."""

import doctest
import inspect
import pickle
import warnings

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.cluster
import sklearn.manifold
from sklearn import datasets
from sklearn.metrics import adjusted_rand_score, pairwise_distances
from sklearn.metrics.pairwise import KERNEL_PARAMS, rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, scale
from sklearn.utils.estimator_checks import check_estimator
from support import REAL_DEVICES

import smgp.cluster
import smgp.manifold
from smgp import AccuracyWarning, HWExecutor, SoftwareExecutor
from smgp.cluster import SpectralClustering
from smgp.estimators import affinity
from smgp.manifold import SpectralEmbedding

PAIRS = [
    (SpectralClustering, sklearn.cluster.SpectralClustering),
    (SpectralEmbedding, sklearn.manifold.SpectralEmbedding),
]
BLOBS, BLOB_LABELS = datasets.make_blobs(90, centers=[[1, 5], [5, 1], [5, 5]], cluster_std=0.4, random_state=0)
BLOBS = np.abs(BLOBS)
ROLL = datasets.make_s_curve(200, random_state=0)[0]
NEIGHBORS = {"affinity": "nearest_neighbors"}


def labelled_sets():
    def bundled(load, standardised):
        points, labels = load(return_X_y=True)
        return scale(points) if standardised else points, labels

    def planted(sizes, inside, outside):
        graph = nx.random_partition_graph(sizes, inside, outside, seed=7)
        return nx.to_numpy_array(graph, range(sum(sizes))), np.repeat(range(len(sizes)), sizes)

    yield *bundled(datasets.load_iris, False), NEIGHBORS
    yield *bundled(datasets.load_wine, True), NEIGHBORS
    yield *bundled(datasets.load_breast_cancer, True), NEIGHBORS
    yield *bundled(datasets.load_digits, False), NEIGHBORS
    yield *bundled(datasets.load_digits, True), {"gamma": 1 / 64}
    yield *datasets.make_moons(500, noise=0.1, random_state=7), NEIGHBORS
    yield *datasets.make_circles(500, noise=0.08, factor=0.5, random_state=7), {"gamma": 40}
    yield *datasets.make_blobs([400, 150, 50], cluster_std=[3, 2, 1], random_state=7), NEIGHBORS
    yield *planted([80] * 6, 0.15, 0.03), {"affinity": "precomputed"}
    yield *planted([250, 100, 50, 50], 0.15, 0.02), {"affinity": "precomputed"}


def theirs(kind, **parameters):
    class Quiet(kind):
        def fit(self, X, y=None):
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                return super().fit(X)

    return Quiet(random_state=0, **parameters)


@pytest.mark.slow
def test_clusters_are_as_good_as_scikit_learns():
    gains = []
    for data, labels, options in labelled_sets():
        count = len(set(labels))
        estimators = SpectralClustering(count, **options), theirs(PAIRS[0][1], n_clusters=count, **options)
        ours, others = (adjusted_rand_score(labels, estimator.fit_predict(data)) for estimator in estimators)
        gains.append(ours - others)
    assert len(gains) == 10
    assert min(gains) >= -0.02
    assert np.mean(gains) >= 0


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        SpectralClustering(),
        SpectralClustering(n_neighbors=5, **NEIGHBORS),
        SpectralEmbedding(),
        SpectralEmbedding(affinity="rbf"),
    ],
    ids=str,
)
def test_check_estimator(estimator):
    results = check_estimator(estimator)
    assert sum(result["status"] == "passed" for result in results) > 35


@pytest.mark.parametrize(("ours", "others"), PAIRS)
def test_parameters_and_attributes_are_scikit_learns(ours, others):
    def parameters(kind):
        return [(p.name, p.kind, p.default) for p in inspect.signature(kind).parameters.values()]

    assert parameters(ours)[:-1] == parameters(others)
    table = pd.DataFrame(ROLL, columns=list("xyz"))
    fitted = ours(2, **NEIGHBORS).fit(table), others(2, **NEIGHBORS).fit(table)
    assert vars(fitted[0]).keys() - {"executor"} == vars(fitted[1]).keys()
    assert type(fitted[0].affinity_matrix_) is type(fitted[1].affinity_matrix_)
    assert (fitted[0].affinity_matrix_ != fitted[1].affinity_matrix_).nnz == 0


def laplacian_kernel(a, b, width):
    return np.exp(-np.abs(a - b).sum() / width)


@pytest.mark.parametrize(
    ("data", "options"),
    [
        *((BLOBS, {"affinity": name, "gamma": 0.1}) for name in sorted(KERNEL_PARAMS.keys() - {"additive_chi2"})),
        (BLOBS, {"affinity": laplacian_kernel, "kernel_params": {"width": 2}}),
        (BLOBS, {"n_neighbors": 35, **NEIGHBORS}),
        (sp.csr_array(BLOBS), {"n_neighbors": 35, **NEIGHBORS}),
        (sp.coo_matrix(rbf_kernel(BLOBS)), {"affinity": "precomputed"}),
        (pairwise_distances(BLOBS), {"affinity": "precomputed_nearest_neighbors", "n_neighbors": 35}),
        (BLOBS, {"assign_labels": "discretize"}),
        (BLOBS, {"assign_labels": "cluster_qr"}),
        (BLOBS, {"n_components": 2, "gamma": 0.2, "eigen_tol": 0.0}),
    ],
)
def test_every_affinity_clusters_as_in_scikit_learn(data, options):
    ours, others = SpectralClustering(3, **options).fit(data), theirs(PAIRS[0][1], n_clusters=3, **options).fit(data)
    np.testing.assert_allclose(*(sp.csr_array(each.affinity_matrix_).toarray() for each in (ours, others)))
    assert adjusted_rand_score(BLOB_LABELS, ours.labels_) >= adjusted_rand_score(BLOB_LABELS, others.labels_) - 0.02


@pytest.mark.parametrize("method", ["kmeans", "discretize", "cluster_qr"])
@pytest.mark.parametrize("name", REAL_DEVICES)
def test_each_assignment_on_each_device(open_executor, name, method):
    estimator = SpectralClustering(3, gamma=0.3, assign_labels=method, executor=open_executor(name))
    assert adjusted_rand_score(BLOB_LABELS, estimator.fit_predict(BLOBS)) == 1


@pytest.mark.parametrize("is_dense", [False, True], ids=["as a graph", "as a full matrix"])
@pytest.mark.parametrize(
    ("data", "options"),
    [
        (ROLL, {}),
        (ROLL, {"affinity": "rbf"}),
        (ROLL, {"affinity": lambda points: rbf_kernel(points, gamma=2)}),
        (rbf_kernel(ROLL), {"affinity": "precomputed"}),
        (sp.csr_matrix(rbf_kernel(ROLL) - 0.01), {"affinity": "precomputed"}),
        (pairwise_distances(ROLL), {"affinity": "precomputed_nearest_neighbors", "n_neighbors": 12}),
    ],
)
def test_every_affinity_embeds_as_in_scikit_learn(data, options, is_dense, monkeypatch):
    monkeypatch.setattr(affinity, "_LEAST_DENSE_ROWS", 0 if is_dense else 1000)
    expected = theirs(PAIRS[1][1], n_components=3, **options).fit_transform(data)
    np.testing.assert_allclose(SpectralEmbedding(3, **options).fit_transform(data), expected, atol=1e-8)


def test_isolated_nodes_lie_at_the_origin():
    kernel = rbf_kernel(ROLL)
    with pytest.warns(UserWarning, match="not fully connected"):
        embedding = SpectralEmbedding(affinity="precomputed").fit_transform(sp.block_diag([kernel, sp.eye_array(2)]))
    np.testing.assert_allclose(embedding[:-2], SpectralEmbedding(affinity="precomputed").fit_transform(kernel))
    assert not embedding[-2:].any()


@pytest.mark.parametrize(
    ("estimator", "data", "message"),
    [
        (SpectralEmbedding(n_neighbors=5), BLOBS, "not fully connected"),
        (SpectralEmbedding(), sp.csr_array(ROLL), "the affinity is 'rbf'"),
        (SpectralClustering(2), rbf_kernel(ROLL), "set affinity='precomputed'"),
        (SpectralClustering(2, affinity="precomputed"), np.triu(rbf_kernel(ROLL)), "not symmetric"),
    ],
)
def test_warnings(estimator, data, message):
    with pytest.warns(UserWarning, match=message) as warned:
        estimator.fit(data)
    assert warned[0].filename == __file__


@pytest.mark.parametrize(
    ("estimator", "data", "message"),
    [
        (SpectralClustering(2), [[0], [np.nan], [1]], "Input X contains NaN"),
        (SpectralEmbedding(), [[0], [np.inf], [1]], "Input X contains infinity"),
        (SpectralClustering(4), ROLL[:3, :2], "n_samples=3 should be >= n_clusters=4"),
        (SpectralEmbedding(3), ROLL[:3], "n_samples=3 should be > n_components=3"),
        (SpectralClustering(2, **NEIGHBORS), ROLL[:5], "Expected n_neighbors <= n_samples_fit"),
        (SpectralClustering(0), ROLL, "The 'n_clusters' parameter of SpectralClustering must be"),
        (SpectralEmbedding(executor="cuda"), ROLL, "The 'executor' parameter of SpectralEmbedding must be"),
        (SpectralClustering(affinity="precomputed"), ROLL, "must be 2-dimensional and square"),
        (SpectralClustering(2, affinity="additive_chi2"), BLOBS, "a sum must not be negative"),
    ],
)
def test_errors(estimator, data, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(data)


@pytest.mark.parametrize("estimator", [SpectralClustering(), SpectralEmbedding(affinity="rbf")])
def test_a_full_matrix_that_cannot_fit_is_refused(estimator):
    with pytest.raises(MemoryError, match=r"nearest_neighbors.*1,000,000 points"):
        estimator.fit(np.zeros((1_000_000, 1)))


@pytest.mark.slow
def test_a_grid_search_over_a_pipeline_in_other_processes():
    def score(pipeline, points, labels):
        return adjusted_rand_score(labels, pipeline.fit_predict(points))

    points, labels = datasets.make_moons(400, noise=0.04, random_state=0)
    with HWExecutor("model", format="float64") as executor:
        pipeline = make_pipeline(StandardScaler(), SpectralClustering(2, executor=executor, **NEIGHBORS))
        grid = {"spectralclustering__n_neighbors": [100, 10]}
        search = GridSearchCV(pipeline, grid, scoring=score, cv=2, n_jobs=2, error_score="raise").fit(points, labels)
    assert (search.best_params_, search.best_score_) == ({"spectralclustering__n_neighbors": 10}, 1)


def test_a_pickle_opens_also_without_its_device():
    with HWExecutor("model", format="float32", accel_ops=["spectral"]) as executor:
        fitted = SpectralClustering(3, gamma=0.3, executor=executor).fit(BLOBS)
    stored = pickle.dumps(fitted)
    with (twin := pickle.loads(stored)).executor as reopened:
        assert (reopened.device, reopened.format, reopened.accel_ops) == ("model", "float32", {"spectral"})
        assert twin.fit_predict(BLOBS).tolist() == fitted.labels_.tolist()
    with pytest.warns(UserWarning, match="computes on the host, because device 'hip:9' is not available"):
        elsewhere = pickle.loads(stored.replace(b"\x05model", b"\x05hip:9"))
    assert isinstance(elsewhere.executor, SoftwareExecutor)
    assert elsewhere.labels_.tolist() == fitted.labels_.tolist()


@pytest.mark.parametrize("module", [smgp.cluster, smgp.manifold])
def test_the_examples_run(module):
    assert tuple(doctest.testmod(module)) == (0, 3)


def test_an_rbf_kernel_far_from_the_origin():
    points, truth = datasets.make_blobs(200, 5, centers=4, random_state=3)
    assert adjusted_rand_score(truth, SpectralClustering(4, gamma=0.1).fit_predict(points + 1e9)) == 1
    near, far = (SpectralEmbedding(affinity="rbf").fit(points + offset).affinity_matrix_ for offset in (0, 1e9))
    np.testing.assert_allclose(far, near, atol=1e-6)


@pytest.mark.filterwarnings("ignore:Graph is not fully connected")
@pytest.mark.parametrize("estimator", [SpectralClustering(10), SpectralEmbedding(10, affinity="rbf", gamma=1)])
def test_a_kernel_that_is_too_narrow_is_told_in_the_estimators_terms(estimator):
    points = datasets.load_digits().data[:200]
    with pytest.warns(AccuracyWarning, match="lower gamma or raise n_neighbors$"):
        estimator.fit(points)
