"""Reading a graph file with the reader for its format."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import scipy.sparse as sp

from smgp.core.hyperdim import HyperdimensionalMemory
from smgp.core.tables import Tables
from smgp.files.graphs.edges import Edges, as_rows, as_tables
from smgp.files.graphs.formats import networkx_formats
from smgp.files.graphs.formats.edge_list import read_edge_list
from smgp.files.graphs.formats.konect import read_konect
from smgp.files.graphs.formats.matrix_market import read_matrix_market
from smgp.files.graphs.formats.metis import read_metis
from smgp.files.graphs.formats.pajek import read_pajek
from smgp.files.graphs.formats.parquet import read_parquet
from smgp.files.graphs.formats.scipy_npz import read_scipy_npz
from smgp.files.graphs.formats.tgf import read_tgf
from smgp.files.graphs.reading import Options, Reading
from smgp.files.graphs.recognition import recognise
from smgp.files.graphs.source import Cost, Source, require_room_to_read
from smgp.files.saved import is_saved, read_saved
from smgp.files.streams import Opened, opened


class Format(NamedTuple):
    title: str
    read: Callable[[Source], Edges]
    cost: Cost
    takes: tuple[str, ...] = ()  # which of `columns` and `bipartite` apply
    is_text: bool = True
    has_shares: bool = False  # that ranks can read


_ROWS, _LISTS, _BINARY = Cost(64, 1), Cost(0, 10), Cost(0, 2)
_BOTH = ("columns", "bipartite")
FORMATS = {
    "edgelist": Format("edge list", read_edge_list, _ROWS, _BOTH, has_shares=True),
    "konect": Format("KONECT", read_konect, _ROWS, _BOTH),
    "parquet": Format("Parquet", read_parquet, _BINARY, _BOTH, is_text=False, has_shares=True),
    "mtx": Format("Matrix Market", read_matrix_market, Cost(16, 0), ("bipartite",), has_shares=True),
    "npz": Format("SciPy sparse matrix", read_scipy_npz, _BINARY, ("bipartite",), is_text=False),
    "metis": Format("METIS", read_metis, _LISTS),
    "pajek": Format("Pajek", read_pajek, _ROWS),
    "graphml": Format("GraphML", networkx_formats.read_graphml, Cost(0, 20), ("columns",)),
    "gexf": Format("GEXF", networkx_formats.read_gexf, Cost(0, 20), ("columns",)),
    "gml": Format("GML", networkx_formats.read_gml, Cost(0, 20), ("columns",)),
    "adjlist": Format("adjacency list", networkx_formats.read_adjlist, Cost(0, 60)),
    "multiline-adjlist": Format(
        "multiline adjacency list", networkx_formats.read_multiline, Cost(500, 1), ("columns",)
    ),
    "tgf": Format("Trivial Graph Format", read_tgf, Cost(200, 1)),
}
_ALIASES = {
    "csv": "edgelist",
    "tsv": "edgelist",
    "edges": "edgelist",
    "matrixmarket": "mtx",
    "mm": "mtx",
    "net": "pajek",
}
SAVED = "saved"
_SHARED_FORMATS = "--mpi reads edge lists and Parquet files with integer ids, and Matrix Market files"


def read_graph(path: Path, options: Options, hd: HyperdimensionalMemory) -> tuple[Tables, Reading]:
    """A saved graph brings its own `hd`. Errors name the file, and where possible the line."""
    if options.input_format is None and is_saved(path):
        tables = read_saved(path, hd.executor)
        if options.wanted or options.bipartite or options.repeats == "sum":
            raise ValueError(f"{path}: --columns, --bipartite and --repeats sum do not apply to a saved graph")
        return tables, Reading(SAVED, rows=len(tables.edges))
    with _naming(path):
        edges, reading = _read_edges(path, options)
        return Tables(hd, *as_tables(edges, options, reading)), reading


def read_share(path: Path, options: Options) -> tuple[Sequence[Hashable], sp.csr_array, Reading]:
    """With `options.team`: the ids of this rank's nodes, and their rows of the adjacency matrix."""
    with _naming(path):
        if path.exists() and not path.is_file():
            raise ValueError("--mpi needs a plain file, of which each rank can read a part")
        if options.text_ids or (options.input_format is None and is_saved(path)):
            raise ValueError(f"{_SHARED_FORMATS}, not {'--text-ids' if options.text_ids else 'a saved graph'}")
        options.team.agree(**{"size of that file": path.stat().st_size})
        edges, reading = _read_edges(path, options)
        return edges.ids, as_rows(edges, options, reading), reading


@contextmanager
def _naming(path: Path) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except MemoryError as error:
        raise MemoryError(f"{path}: {str(error) or 'out of memory'}") from None


def _read_edges(path: Path, options: Options) -> tuple[Edges, Reading]:
    with opened(path) as file:
        if options.input_format is None:
            name, is_guess = recognise(file.stream.peek(), file.name, options.encoding)
        else:
            name, is_guess = _format_name(options.input_format), False
        try:
            return _read_as(name, path, file, options)
        except ValueError as error:
            if not is_guess or not path.is_file() or options.team.size > 1:
                raise
            problem = f"by its name it is {FORMATS[name].title}, but {error}"
    try:
        edges, reading = _read_edges(path, replace(options, input_format="edgelist"))
    except ValueError:
        raise ValueError(f"{problem}; if it is something else, pass --input-format (input_format= in Python)") from None
    reading.warnings.append(f"{problem}. It was read as an edge list; if it is one, pass --input-format edgelist")
    return edges, reading


def _read_as(name: str, path: Path, file: Opened, options: Options) -> tuple[Edges, Reading]:
    format, reading = FORMATS[name], Reading(name, file.compression)
    if options.team.size > 1 and not format.has_shares:
        hint = "; or, without its isolated nodes, pass --input-format edgelist" if name == "konect" else ""
        raise ValueError(f"{_SHARED_FORMATS}, not {format.title}. Convert it first{hint}")
    for option, is_given in (("columns", options.wanted), ("bipartite", options.bipartite)):
        if is_given and option not in format.takes:
            raise ValueError(f"--{option} ({option}= in Python) does not apply to {format.title}")
    if format.is_text or file.compression:
        require_room_to_read(path, format.cost, options.team)
    return format.read(Source(path, file.stream, options, reading, format.cost)), reading


def _format_name(name: str) -> str:
    """Letter case and punctuation do not matter: `Matrix-Market` is `mtx`."""
    spellings = {known.replace("-", ""): known for known in FORMATS} | _ALIASES
    if (known := spellings.get("".join(filter(str.isalnum, name.lower())))) is None:
        raise ValueError(f"unknown input format {name!r}; the formats are {', '.join(FORMATS)}")
    return known
