"""SpectralMemoryGraph: a directed multigraph whose nodes carry hypervectors."""

from __future__ import annotations

import copy
import math
import operator
import os
import warnings
from collections.abc import Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import ArrayLike

from smgp.core.hyperdim import HyperdimensionalMemory
from smgp.core.node_search import NodeSearch
from smgp.core.tables import EdgeTable, NodeTable, Tables, compact
from smgp.executors import Executor
from smgp.executors.base import executor_or_software
from smgp.executors.operators.graphs import as_adjacency, checked_weights, weight_problem
from smgp.executors.ranks.rows import entry_rows
from smgp.executors.scaling import real_array
from smgp.files.graphs.reading import Options
from smgp.files.old_pickles import upgraded
from smgp.hal.formats import Array


class EdgeArrays(NamedTuple):
    """The edges, oldest first. Ends are rows in node order, and `edge_key` turns a number into a key."""

    sources: Array
    targets: Array
    relation_codes: Array
    relations: list[Any]
    numbers: Array


class SpectralMemoryGraph:
    """A directed multigraph whose nodes carry a label, properties and a hypervector.

    A node's id is any hashable value. The order in which nodes were added is the row order of every matrix.

    Parameters
    ----------
    hd_dim : int, default 10000
        The length of each node's vector.
    seed : int, optional
        Fixes the random vectors of nodes that are given none.
    executor : Executor, optional
        Where searches run, and analyses of this graph by default. Without one, they run on the host.

    Attributes
    ----------
    executor : Executor
    hd : HyperdimensionalMemory
        Makes and combines vectors of this graph's dimension.

    Examples
    --------
    >>> from smgp import SpectralMemoryGraph
    >>> graph = SpectralMemoryGraph(seed=0)
    >>> for name in ("Socrates", "Plato"):
    ...     _ = graph.add_node(name, "person")
    >>> graph.add_edge("Socrates", "Plato", "taught")
    'e0'
    >>> graph.neighbors("Socrates")
    ['Plato']
    >>> graph.query_similar(graph.get_node("Plato")["vector"], k=1)
    [('Plato', 1.0)]
    """

    def __init__(self, hd_dim: int = 10000, seed: int | None = None, executor: Executor | None = None) -> None:
        self.executor = executor_or_software(executor)
        self.hd = HyperdimensionalMemory(hd_dim, seed, self.executor)
        self._nodes = NodeTable()
        # The adjacency matrix while it is current. For a graph made from a matrix, it comes before `_edges`.
        self._matrix: sp.csr_array | None = None
        self._search: NodeSearch | None = None

    @classmethod
    def from_scipy(cls, adjacency: Any, executor: Executor | None = None) -> SpectralMemoryGraph:
        """Make a graph with nodes 0 to n - 1, and an edge for each stored entry of a matrix.

        Parameters
        ----------
        adjacency : sparse matrix or array of shape (n, n)
            The weights. Repeated entries add up, as in SciPy. A CSR matrix is shared, not copied, so do not change
            it afterwards; its weights are checked when they are first used.
        executor : Executor, optional
            The new graph's executor.

        Returns
        -------
        SpectralMemoryGraph

        Raises
        ------
        ValueError
            If the matrix is not square.

        Examples
        --------
        >>> import scipy.sparse as sp
        >>> from smgp import SpectralMemoryGraph
        >>> SpectralMemoryGraph.from_scipy(sp.eye_array(4, k=1))
        <SpectralMemoryGraph of 4 nodes and 3 edges>
        """
        graph = cls(executor=executor)
        graph._matrix = as_adjacency(adjacency)
        graph._nodes = NodeTable(range(graph._matrix.shape[0]))
        return graph

    @classmethod
    def from_file(
        cls,
        path: str | os.PathLike[str],
        executor: Executor | None = None,
        *,
        header: bool | None = None,
        text_ids: bool = False,
        input_format: str | None = None,
        encoding: str | None = None,
        columns: str | Sequence[str | int] | None = None,
        repeats: str | None = None,
        bipartite: bool | None = None,
    ) -> SpectralMemoryGraph:
        """Read an edge list, Matrix Market, GraphML, GML, GEXF, Pajek, METIS, KONECT, Parquet, `.npz` or a saved graph.

        Where another reading of the file is likely, a UserWarning names the argument that settles it.

        Parameters
        ----------
        path : str or path
            The file may be compressed with gzip, bzip2, xz, zstd or zip.
        executor : Executor, optional
            The new graph's executor.
        header : bool, optional
            Whether an edge list starts with a header or a line of counts. By default this is detected.
        text_ids : bool, default False
            Keep names as the strings that they are in the file, even where they look like numbers.
        input_format : str, optional
            One of edgelist, konect, parquet, mtx, npz, metis, pajek, graphml, gexf, gml, adjlist, multiline-adjlist
            and tgf. By default the file's banner or name decides.
        encoding : str, optional
            Of a text file, such as "utf-16". By default UTF-8, or what an XML file declares.
        columns : sequence of str or int, optional
            The source and the target, those and the weight, or the weight alone: names, or numbers from 1.
        repeats : {"max", "sum"}, optional
            Whether the heaviest of a pair's edges counts, or their sum. By default the heaviest, with a warning.
        bipartite : bool, optional
            Whether sources and targets are two kinds of node. Their ids are then such as "left:7" and "right:7".

        Returns
        -------
        SpectralMemoryGraph

        Raises
        ------
        ValueError
            If the content is damaged, ambiguous or not a graph. The message names the line, where there is one.
        MemoryError
            If the graph would not fit in memory. This comes before the memory is taken.
        OSError
            If the file cannot be opened.

        Examples
        --------
        >>> from pathlib import Path
        >>> from smgp import SpectralMemoryGraph
        >>> _ = Path("roads.csv").write_text("source,target,weight\\nRome,Ostia,2.5\\n")
        >>> SpectralMemoryGraph.from_file("roads.csv").nodes()
        ['Rome', 'Ostia']
        """
        from smgp.files.graphs.load import read_graph  # Arrow is slow to import, and only the readers need it

        options = Options(input_format, encoding, columns, repeats, bipartite, header, text_ids)
        graph = cls(executor=executor)
        (graph.hd, graph._nodes, graph._edges), reading = read_graph(Path(path), options, graph.hd)
        reading.emit_warnings(path)
        return graph

    @classmethod
    def from_edges(
        cls,
        edges: Any,
        executor: Executor | None = None,
        *,
        weights: ArrayLike | None = None,
        nodes: Iterable[Hashable] | None = None,
        repeats: str | None = None,
        bipartite: bool = False,
    ) -> SpectralMemoryGraph:
        """Make a graph from pairs of nodes.

        Parameters
        ----------
        edges : iterable, or array of shape (m, 2) or (m, 3)
            Each edge is `(source, target)` or `(source, target, weight)`. Integer ids are put in ascending order, and
            others in the order in which they appear.
        executor : Executor, optional
            The new graph's executor.
        weights : array_like of shape (m,), optional
            For edges that are pairs. By default each weighs 1.
        nodes : iterable, optional
            Ids that come first, in this order, even if they have no edge.
        repeats, bipartite
            As for `from_file`.

        Returns
        -------
        SpectralMemoryGraph

        Raises
        ------
        ValueError
            If an edge has another form, a node is None or NaN, or a weight is negative or not a finite number.

        Examples
        --------
        >>> from smgp import SpectralMemoryGraph
        >>> SpectralMemoryGraph.from_edges([("Rome", "Ostia", 2.5), ("Rome", "Veii")], nodes=["Capri"]).nodes()
        ['Capri', 'Rome', 'Ostia', 'Veii']
        """
        from smgp.files.graphs.in_memory import read_pairs

        graph = cls(executor=executor)
        options = Options(repeats=repeats, bipartite=bipartite)
        graph._nodes, graph._edges, reading = read_pairs(edges, weights, nodes, options)
        reading.emit_warnings()
        return graph

    @classmethod
    def from_pandas(
        cls,
        frame: Any,
        executor: Executor | None = None,
        *,
        columns: str | Sequence[Hashable] | None = None,
        nodes: Iterable[Hashable] | None = None,
        repeats: str | None = None,
        bipartite: bool | None = None,
        text_ids: bool = False,
    ) -> SpectralMemoryGraph:
        """Make a graph from a table with one edge a row.

        Parameters
        ----------
        frame : pandas.DataFrame
            Its columns are chosen by their names, as a file's are, and with the same warnings.
        executor : Executor, optional
            The new graph's executor.
        nodes : iterable, optional
            Ids that come first, in this order, even if they have no edge.
        columns, repeats, bipartite, text_ids
            As for `from_file`.

        Returns
        -------
        SpectralMemoryGraph

        Raises
        ------
        ValueError
            If the columns are not clear, a node is missing, or a weight is negative or not a finite number.

        Examples
        --------
        >>> import pandas as pd
        >>> from smgp import SpectralMemoryGraph
        >>> calls = pd.DataFrame({"caller": ["ann", "ann"], "callee": ["bo", "bo"], "minutes": [3, 4]})
        >>> SpectralMemoryGraph.from_pandas(calls, repeats="sum").adjacency_matrix().toarray().tolist()
        [[0.0, 7.0], [0.0, 0.0]]
        """
        from smgp.files.graphs.in_memory import read_frame

        graph = cls(executor=executor)
        options = Options(columns=columns, repeats=repeats, bipartite=bipartite, text_ids=text_ids)
        graph._nodes, graph._edges, reading = read_frame(frame, nodes, options)
        reading.emit_warnings()
        return graph

    @classmethod
    def from_networkx(
        cls, source: Any, executor: Executor | None = None, *, weight: Hashable | None = "weight"
    ) -> SpectralMemoryGraph:
        """Copy a NetworkX graph.

        Parameters
        ----------
        source : networkx.Graph
            Of any kind; an undirected edge becomes two. The attributes `label` and `relation` keep their meaning,
            and all others but the weight become properties.
        executor : Executor, optional
            The new graph's executor.
        weight : str or None, default "weight"
            The attribute that holds an edge's weight. Edges that lack it weigh 1, and with None all do.

        Returns
        -------
        SpectralMemoryGraph

        Warns
        -----
        UserWarning
            If `weight` names another attribute than the default, and no edge has it.
        """
        if weight not in ("weight", None) and source.edges and not any(weight in e[2] for e in source.edges(data=True)):
            warnings.warn(f"no edge has the attribute {weight!r}, so each has the weight 1", stacklevel=2)
        graph = cls(executor=executor)
        for node, attributes in source.nodes(data=True):
            properties = dict(attributes)
            graph.add_node(node, properties.pop("label", ""), properties)
        for start, end, attributes in source.edges(data=True):
            properties = dict(attributes)
            value, relation = properties.pop(weight, 1.0), properties.pop("relation", "")
            graph.add_edge(start, end, relation, properties, value)
            if not source.is_directed() and start != end:
                graph.add_edge(end, start, relation, properties, value)
        return graph

    @classmethod
    def from_tables(cls, tables: Tables) -> SpectralMemoryGraph:
        """Internal: make a graph around storage that a file reader has filled."""
        graph = cls(executor=tables.hd.executor)
        graph.hd, graph._nodes, graph._edges = tables
        return graph

    def tables(self) -> Tables:
        """Internal: the graph's own storage, which the caller must not change."""
        return Tables(self.hd, self._nodes, self._edges)

    def to_networkx(self) -> Any:
        """Return a `networkx.MultiDiGraph` with the same ids, keys, weights and properties, but no vectors."""
        import networkx

        result = networkx.MultiDiGraph()
        for node, slot in self._nodes.slot_of.items():
            label, properties = self._nodes.attributes.get(slot)
            result.add_nodes_from([(node, {**properties, "label": label})])
        result.add_edges_from(
            (start, end, key, {**data["properties"], "relation": data["relation"], "weight": data["weight"]})
            for start, end, key, data in self.edges()
        )
        return result

    @property
    def num_nodes(self) -> int:
        """The number of nodes."""
        return len(self._nodes)

    @property
    def num_edges(self) -> int:
        """The number of directed edges. Parallel edges each count."""
        if self._matrix is not None and "_edges" not in vars(self):
            return int(self._matrix.nnz)
        return len(self._edges)

    def add_node(
        self,
        node_id: Hashable,
        label: str = "",
        properties: Mapping[str, Any] | None = None,
        vector: ArrayLike | None = None,
    ) -> Hashable:
        """Add a node. If the id is in use, replace that node's data and keep its edges.

        Parameters
        ----------
        node_id : hashable
        label : str, default ""
            The kind of node, which searches and patterns can ask for.
        properties : mapping, optional
            Any further data. The mapping is copied, and its values are not.
        vector : array_like of shape (hd_dim,), optional
            By default, a random vector of +1 and -1 that the graph's seed fixes.

        Returns
        -------
        hashable
            `node_id`.

        Raises
        ------
        ValueError
            If the vector has another shape.
        """
        given, own = None if vector is None else np.asarray(vector), dict(properties or {})
        if given is not None and given.shape != (self.hd.dim,):
            raise ValueError(f"a node's vector must have shape ({self.hd.dim},), not {given.shape}")
        if node_id not in self._nodes.slot_of:
            self._change()
        slot = self._nodes.put(node_id, label, own, given)
        if self._search is not None:
            self._search.note_change(slot)
        return node_id

    def add_edge(
        self,
        source_id: Hashable,
        target_id: Hashable,
        relation: str = "",
        properties: Mapping[str, Any] | None = None,
        weight: float = 1.0,
    ) -> str:
        """Add a directed edge, even if these nodes already have one.

        Parameters
        ----------
        source_id, target_id : hashable
            Nodes of the graph.
        relation : str, default ""
            The kind of edge, which patterns can ask for.
        properties : mapping, optional
            Any further data. A "weight" in here is only a property.
        weight : float, default 1.0
            The edge's entry in the adjacency matrix.

        Returns
        -------
        str
            The edge's key, for `get_edge` and `remove_edge`.

        Raises
        ------
        KeyError
            If either node is unknown.
        ValueError
            If the weight is negative or not finite.
        """
        source, target, weight = self._slot(source_id), self._slot(target_id), float(weight)
        if not 0 <= weight < math.inf:
            raise ValueError(f"{weight_problem(weight)} on the edge from {source_id!r} to {target_id!r}")
        own = dict(properties or {})
        return self.edge_key(self._change().add(source, target, weight, relation, own))

    def remove_node(self, node_id: Hashable) -> None:
        """Remove a node and all its edges.

        Parameters
        ----------
        node_id : hashable

        Raises
        ------
        KeyError
            If there is no such node.
        """
        slot = self._slot(node_id)
        edges = self._change()
        edges.remove(np.union1d(edges.with_end("source", slot), edges.with_end("target", slot)))
        self._nodes.remove(node_id)
        self._compact()

    def remove_edge(self, edge_key: str) -> None:
        """Remove one edge.

        Parameters
        ----------
        edge_key : str
            As returned by `add_edge` or `edges`.

        Raises
        ------
        KeyError
            If there is no such edge.
        """
        slot = self._edges.find(str(edge_key))
        if slot is None:
            raise KeyError(f"the graph has no edge {edge_key!r}")
        self._change().remove(np.array([slot]))
        self._compact()

    def get_node(self, node_id: Hashable) -> dict[str, Any] | None:
        """Look up a node's data.

        Parameters
        ----------
        node_id : hashable

        Returns
        -------
        dict or None
            `label`, `properties` and `vector`, or None if there is no such node. To change the vector, add the node
            again.
        """
        slot = self._nodes.slot_of.get(node_id)
        if slot is None:
            return None
        label, properties = self._nodes.attributes.get(slot)
        return {"label": label, "properties": properties, "vector": self._nodes.vectors.get(slot, self.hd)}

    def get_edge(self, edge_key: str) -> dict[str, Any] | None:
        """Look up an edge's data.

        Parameters
        ----------
        edge_key : str
            As returned by `add_edge` or `edges`.

        Returns
        -------
        dict or None
            `source`, `target`, `relation`, `properties` and `weight`, or None if there is no such edge.
        """
        slot = self._edges.find(str(edge_key))
        return None if slot is None else self._edge_data(slot)

    def nodes(self) -> list[Hashable]:
        """Return the node ids, in the order in which they were added."""
        return self._nodes.living_ids()

    def edges(self) -> list[tuple[Hashable, Hashable, str, dict[str, Any]]]:
        """Return `(source, target, key, data)` for each edge, oldest first. `data` is what `get_edge` returns."""
        edges = ((slot, self._edge_data(slot)) for slot in self._edges.living_slots().tolist())
        return [(data["source"], data["target"], self._edges.key(slot), data) for slot, data in edges]

    def neighbors(self, node_id: Hashable) -> list[Hashable]:
        """List the nodes that a node's edges lead to.

        Parameters
        ----------
        node_id : hashable

        Returns
        -------
        list
            Their ids, without repeats. It is empty if the node is unknown.
        """
        return self._adjacent(node_id, "source", "target")

    def predecessors(self, node_id: Hashable) -> list[Hashable]:
        """List the nodes that have an edge to a node.

        Parameters
        ----------
        node_id : hashable

        Returns
        -------
        list
            Their ids, without repeats. It is empty if the node is unknown.
        """
        return self._adjacent(node_id, "target", "source")

    def query_similar(
        self, vector: ArrayLike, k: int = 5, node_type: str | None = None
    ) -> list[tuple[Hashable, float]]:
        """Find the nodes whose vectors are most similar to a vector.

        Vectors of +1 and -1 stay on the executor's device between searches. Others are compared on the host.

        Parameters
        ----------
        vector : array_like of shape (hd_dim,)
        k : int, default 5
            The most nodes to return.
        node_type : str, optional
            Search only the nodes with this label.

        Returns
        -------
        list of (id, float)
            Nodes and their cosine similarity, best first. Ties go to the node that was added first.

        Raises
        ------
        ValueError
            If the vector has another shape or is not finite, or `k` is negative.
        """
        query = real_array(vector, "vector")
        if query.shape not in ((self.hd.dim,), (1, self.hd.dim)):
            raise ValueError(f"the query vector must have shape ({self.hd.dim},), not {query.shape}")
        if operator.index(k) < 0:
            raise ValueError(f"k must not be negative, but it is {k}")
        if self._search is None or not self._search.suits(self.hd, self.executor):
            self._search = NodeSearch(self._nodes, self.hd, self.executor)
        slots, scores = self._search.search(query.ravel(), k, node_type)
        return [(self._nodes.ids[slot], score) for slot, score in zip(slots.tolist(), scores.tolist(), strict=True)]

    def subgraph(self, node_ids: Iterable[Hashable]) -> SpectralMemoryGraph:
        """Copy some nodes, and the edges among them, into a new graph.

        Parameters
        ----------
        node_ids : iterable
            Unknown ids are ignored.

        Returns
        -------
        SpectralMemoryGraph
            Its nodes have this graph's order and vectors. Its edges get new keys.
        """
        slot_of = self._nodes.slot_of
        slots = np.unique(np.array([slot_of[node] for node in node_ids if node in slot_of], np.int64))
        graph = SpectralMemoryGraph(self.hd.dim, executor=self.executor)
        graph.hd = self.hd
        graph._nodes = self._nodes.subset(slots)
        graph._edges = self._edges.between(slots)
        return graph

    def adjacency_matrix(self) -> sp.csr_matrix:
        """Return the directed adjacency matrix as a new float64 CSR matrix. Of parallel edges the heaviest counts."""
        return sp.csr_matrix(self.shared_adjacency(), dtype=np.float64, copy=True)

    def shared_adjacency(self) -> sp.csr_array:
        """Internal: the cached adjacency matrix, not to be changed. Any change to the graph makes a new one."""
        if self._matrix is None:
            self._matrix = self._edges.matrix(self._nodes.rows(), self.num_nodes)
        return self._matrix

    def node_vectors(self) -> dict[Hashable, Array]:
        """Return a dict from each node's id to its vector."""
        return {node: self._nodes.vectors.get(slot, self.hd) for node, slot in self._nodes.slot_of.items()}

    def node_to_index(self) -> dict[Hashable, int]:
        """Return a dict from each node's id to its row in matrices and eigenvectors."""
        return {node: row for row, node in enumerate(self.nodes())}

    def copy(self) -> SpectralMemoryGraph:
        """Return a new graph with the same ids, keys and vectors. Property values and real vectors are shared."""
        twin = object.__new__(type(self))
        vars(twin).update(self.__getstate__())
        twin.hd, twin._nodes = copy.copy(self.hd), self._nodes.copy()
        if "_edges" in vars(self):
            twin._edges = self._edges.copy()
        return twin

    def packed_vectors(self) -> Array | None:
        """Internal: each node's vector as a row of packed bits, or None unless all hold only +1 and -1."""
        vectors = self._nodes.vectors
        return None if vectors.others else vectors.packed(self._nodes.living_slots(), self.hd)

    def label_codes(self) -> tuple[Array, list[Any]]:
        """Internal: each node's position in a list of the distinct labels, and that list."""
        return self._nodes.attributes.distinct(self._nodes.living_slots())

    def edge_arrays(self) -> EdgeArrays:
        """Internal: all edges as arrays, for pattern matching."""
        slots, rows = self._edges.living_slots(), self._nodes.rows()
        sources, targets = (rows[self._edges.records[end][slots]] for end in ("source", "target"))
        return EdgeArrays(sources, targets, *self._edges.attributes.distinct(slots), slots)

    def edge_key(self, number: int) -> str:
        """Internal: the key for a number from `edge_arrays`, which holds until the next removal."""
        return self._edges.key(number)

    def __copy__(self) -> SpectralMemoryGraph:
        return self.copy()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_search": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state if "_search" in state else upgraded(state))

    def __repr__(self) -> str:
        return f"<SpectralMemoryGraph of {self.num_nodes} nodes and {self.num_edges} edges>"

    @cached_property
    def _edges(self) -> EdgeTable:
        if self._matrix is None:
            return EdgeTable()
        matrix = checked_weights(self._matrix)
        return EdgeTable(entry_rows(matrix), matrix.indices, matrix.data)

    def _change(self) -> EdgeTable:
        edges, self._matrix = self._edges, None
        return edges

    def _compact(self) -> None:
        if compact(self._nodes, self._edges):
            self._search = None

    def _slot(self, node_id: Hashable) -> int:
        if node_id not in self._nodes.slot_of:
            raise KeyError(f"the graph has no node {node_id!r}")
        return self._nodes.slot_of[node_id]

    def _edge_data(self, slot: int) -> dict[str, Any]:
        source, target, weight, _ = self._edges.records[slot].item()
        relation, properties = self._edges.attributes.get(slot)
        ends = {"source": self._nodes.ids[source], "target": self._nodes.ids[target]}
        return {**ends, "relation": relation, "properties": properties, "weight": weight}

    def _adjacent(self, node_id: Hashable, near: str, far: str) -> list[Hashable]:
        if node_id not in self._nodes.slot_of:
            return []
        slots = self._edges.records[far][self._edges.with_end(near, self._slot(node_id))]
        return [self._nodes.ids[slot] for slot in dict.fromkeys(slots.tolist())]
