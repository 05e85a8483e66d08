"""What the user says about how to read a graph, and the record of how it was read."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field

from smgp.executors.ranks.team import ALONE, Team


@dataclass(frozen=True)
class Options:
    """The arguments of `SpectralMemoryGraph.from_file`. None leaves a choice to the reader, which may then warn."""

    input_format: str | None = None
    encoding: str | None = None
    columns: str | Sequence[Hashable] | None = None
    repeats: str | None = None
    bipartite: bool | None = None
    header: bool | None = None
    text_ids: bool = False
    vectors: int = 0  # float64 vectors over the nodes that the caller will need room for besides the graph
    points: bool = False  # the file is a table of points, of which any number of columns may be chosen
    team: Team = ALONE  # the ranks that each read a share of the file

    def __post_init__(self) -> None:
        if self.repeats not in (None, "max", "sum"):
            raise ValueError(f"repeats must be max or sum, not {self.repeats!r}")
        if self.points:
            if self.input_format or self.repeats or self.bipartite is not None or self.text_ids:
                raise ValueError("--input-format, --repeats, --bipartite and --text-ids do not apply to --points")
        elif self.columns is not None and not 1 <= len(self.wanted) == len(set(self.wanted)) <= 3:
            raise ValueError(
                "columns must be the source and the target, those and the weight, or the weight alone, "
                f"with none twice, not {self.columns!r}"
            )
        try:
            "".encode(self.encoding or "utf-8")
        except LookupError:
            raise ValueError(f"unknown encoding {self.encoding!r}; try utf-8, utf-16 or cp1252") from None

    @property
    def wanted(self) -> list[str]:
        """The names or numbers of the chosen columns."""
        columns = self.columns.split(",") if isinstance(self.columns, str) else self.columns
        return [] if columns is None else [str(name).strip() for name in columns]


@dataclass
class Reading:
    """How a graph was read. The fields are the JSON keys under `input` of `smgp spectral`."""

    format: str = ""
    compression: str | None = None
    columns: dict[str, str | None] = field(default_factory=dict)  # source, target and weight
    ignored_columns: list[str] = field(default_factory=list)
    rows: int = 0
    skipped: Counter[str] = field(default_factory=Counter)  # lines, by their kind
    repeated: int = 0  # edges with the ends of an earlier one
    reversed: int = 0  # further edges that are the reverse of an earlier one
    repeats: str = "max"
    zero_weights: int = 0
    bipartite: bool = False
    warnings: list[str] = field(default_factory=list)

    def emit_warnings(self, origin: object = None) -> None:
        """Call this from a public function, so that the warnings point at that function's caller."""
        for message in self.warnings:
            warnings.warn(message if origin is None else f"{origin}: {message}", stacklevel=3)
