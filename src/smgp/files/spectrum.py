"""Writing eigenpairs and clusters as .npz or .csv. Across ranks, the first writes each one's rows in turn."""

from __future__ import annotations

import csv
import io
import zipfile
from collections.abc import Hashable, Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import IO

import numpy as np

from smgp.executors import Eigenpairs
from smgp.executors.ranks.team import ALONE, Team
from smgp.hal.atomic import replacing
from smgp.hal.formats import Array

FORMAT_VERSION = 1
SPECTRUM_SUFFIXES = (".npz", ".csv")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def write_spectrum(
    path: Path, ids: Sequence[Hashable], pairs: Eigenpairs, clusters: Array | None, team: Team = ALONE
) -> None:
    with nullcontext(io.BytesIO()) if team.rank else replacing(path) as stream:
        (_write_csv if path.suffix.lower() == ".csv" else _write_npz)(stream, ids, pairs, clusters, team)


def _write_npz(
    stream: IO[bytes], ids: Sequence[Hashable], pairs: Eigenpairs, clusters: Array | None, team: Team
) -> None:
    nodes = np.array(ids)
    if nodes.dtype.kind not in "iuU":  # integers past 64 bits would become floats or pickles
        nodes = np.array([str(node) for node in ids])
    with zipfile.ZipFile(stream, "w") as archive:
        _add_array(archive, "version", np.array(FORMAT_VERSION), ALONE)
        _add_array(archive, "nodes", nodes, team)
        _add_array(archive, "eigenvalues", pairs.values, ALONE)
        _add_array(archive, "eigenvectors", pairs.vectors, team)
        _add_array(archive, "residuals", pairs.residuals, ALONE)
        if clusters is not None:
            _add_array(archive, "clusters", clusters, team)


def _add_array(archive: zipfile.ZipFile, name: str, rows: Array, team: Team) -> None:
    """As `numpy.savez` does, which would need all the ranks' rows at once."""
    parts = [(shape, dtype) for shape, dtype in team.gathered((rows.shape, rows.dtype)) if all(shape)]
    shape = (sum(shape[0] for shape, _ in parts), *rows.shape[1:]) if rows.ndim else ()
    dtype = np.result_type(*(dtype for _, dtype in parts))
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
        np.lib.format.write_array_header_1_0(member, {"descr": dtype.str, "fortran_order": False, "shape": shape})
        for part in team.in_turn(rows):
            member.write(np.ascontiguousarray(part, dtype).reshape(-1).view(np.uint8).data)


def _write_csv(
    stream: IO[bytes], ids: Sequence[Hashable], pairs: Eigenpairs, clusters: Array | None, team: Team
) -> None:
    text = io.TextIOWrapper(stream, encoding="utf-8", newline="")
    writer = csv.writer(text, lineterminator="\n")
    first_columns = ["node"] if clusters is None else ["node", "cluster"]
    writer.writerow([*first_columns, *(f"v{j}" for j in range(len(pairs.values)))])
    for nodes, vectors, labels in team.in_turn((ids, pairs.vectors, clusters)):
        for row, node in enumerate(nodes):
            # A spreadsheet would run such a name as a formula.
            name = f"'{node}" if isinstance(node, str) and node.startswith(_FORMULA_STARTS) else node
            writer.writerow([name, *([] if labels is None else [labels[row]]), *vectors[row]])
    text.detach()
