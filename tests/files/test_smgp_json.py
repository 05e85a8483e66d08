import json

import numpy as np
import pytest

from smgp.core.graph import SpectralMemoryGraph
from smgp.utils.io import load_graph, save_graph

KEYS = ["e1", "e0", "e2", "edge 7", "", "e8", "e" + "9" * 5000]
NODES = [
    {"id": "Zoë", "label": "person", "properties": {"tags": ["list", 1]}, "vector": [1, -1, -1]},
    {"id": [1, 2], "label": "", "properties": {}, "vector": [0.5, 0, 300]},
    {"id": 7},
]
EDGES = [{"source": "Zoë", "target": [1, 2], "key": key, "relation": key, "properties": {"weight": 2}} for key in KEYS]
DOCUMENT = {"hd_dim": 3, "nodes": NODES, "edges": EDGES}


@pytest.fixture
def write(tmp_path):
    def write_(document, name="graph.json", encoding="utf-8"):
        (tmp_path / name).write_text(json.dumps(document, ensure_ascii=False, indent=1), encoding)
        return tmp_path / name

    return write_


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("name", ["graph.json", "graph.npz", "graph"])
def test_the_form_is_found_by_its_content(write, name, encoding):
    graph = load_graph(write(DOCUMENT, name, encoding))
    assert graph.nodes() == ["Zoë", (1, 2), 7]
    node = graph.get_node("Zoë")
    assert (node["label"], node["properties"]) == ("person", {"tags": ["list", 1]})
    np.testing.assert_array_equal(node["vector"], np.int8([1, -1, -1]), strict=True)
    assert graph.get_node((1, 2))["vector"].tolist() == [0.5, 0, 300]
    assert graph.get_edge("edge 7") == {
        "source": "Zoë",
        "target": (1, 2),
        "relation": "edge 7",
        "properties": {"weight": 2},
        "weight": 1.0,
    }


def test_fields_in_another_letter_case_and_whole_numbers_with_a_point(write):
    graph = load_graph(
        write({"HD_DIM": 2.0, "Nodes": [{"ID": "A", "Label": "B", "Properties": {"C": 1}}], "edges": []})
    )
    assert (graph.hd.dim, graph.get_node("A")["label"], graph.get_node("A")["properties"]) == (2, "B", {"C": 1})


def test_keys_are_kept_through_a_save_and_never_used_again(write, tmp_path):
    first = load_graph(write(DOCUMENT))
    for graph in (first.copy(), load_graph(save_graph(first, tmp_path / "graph.npz"))):
        assert [edge[2] for edge in graph.edges()] == list(map(graph.edge_key, graph.edge_arrays().numbers)) == KEYS
        assert [graph.get_edge(key)["relation"] for key in KEYS] == KEYS
        graph.remove_edge("e8")
        graph = load_graph(save_graph(graph, tmp_path / "again.npz"))
        assert [graph.add_edge(7, 7), graph.add_edge(7, 7)] == ["e7", "e9"]
        assert (graph.get_edge("e8"), graph.get_edge("e3"), graph.num_edges) == (None, None, 8)


def test_from_file_tells_the_form_from_an_edge_list(write, tmp_path):
    assert SpectralMemoryGraph.from_file(write(DOCUMENT, "graph.JSON", "utf-8-sig")).num_edges == len(KEYS)
    (tmp_path / "edges.json").write_text("1 2\n")
    assert SpectralMemoryGraph.from_file(tmp_path / "edges.json").nodes() == [1, 2]


@pytest.mark.parametrize(
    ("document", "message"),
    [
        ([], "the JSON must be an object"),
        (DOCUMENT | {"hd_dim": 3.5}, "must be an integer, not 3.5"),
        (DOCUMENT | {"hd_dim": "3"}, '"hd_dim" in the JSON must be an integer'),
        (DOCUMENT | {"hd_dim": 4}, r'"vector" in nodes\[0\] must be a list of 4 numbers'),
        (DOCUMENT | {"nodes": [{"id": 1, "vector": [1, "1", 1]}]}, "must be a list of 3 numbers"),
        (DOCUMENT | {"nodes": [{"id": 1, "properties": [1]}]}, r'"properties" in nodes\[0\] must be an object'),
        (DOCUMENT | {"nodes": [{"id": {}}]}, "an object as an id"),
        (DOCUMENT | {"nodes": NODES * 2}, r"nodes\[3\] has the id 'Zoë' of an earlier node"),
        (DOCUMENT | {"nodes": NODES[1:]}, r"edges\[0\] names 'Zoë', which is not among the nodes"),
        (DOCUMENT | {"edges": [{"source": 7}]}, r'edges\[0\] has no "target"'),
        (DOCUMENT | {"edges": EDGES * 2}, "two edges have the key"),
        (DOCUMENT | {"edges": [EDGES[1]] * 2}, "two edges have the key 'e0'"),
    ],
)
def test_bad_documents_are_refused(write, document, message):
    with pytest.raises(ValueError, match=rf"graph\.json: .*{message}"):
        load_graph(write(document))


def test_an_edge_without_a_key_gets_an_unused_one(write):
    edges = [{"source": 7, "target": 7, "key": key} for key in ("e1", None, "e3")]
    graph = load_graph(write(DOCUMENT | {"edges": edges}))
    graph.add_edge(7, 7)
    keys = [key for _, _, key, _ in graph.edges()]
    assert (keys[::2], len(set(keys))) == (["e1", "e3"], 4)


def test_json_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="JSON is only read"):
        save_graph(SpectralMemoryGraph(), tmp_path / "graph.json")
