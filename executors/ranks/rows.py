"""Which rank holds which rows of a tall matrix, and sending values to the rank that holds a row."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from smgp.executors.ranks.team import ALONE, Team
from smgp.hal.formats import Array

_TABLE_GROWTH = 2  # a table with a place for each row beats sorting, and may be this many times as long as the list


def index_type(count: int) -> type[np.signedinteger[Any]]:
    """The narrower integer type that holds the count."""
    return np.int32 if count < 2**31 else np.int64


def entry_rows(matrix: sp.csr_array) -> Array:
    return np.repeat(np.arange(matrix.shape[0], dtype=np.int32), np.diff(matrix.indptr))


class Rows(int):
    """A number of rows, dealt to a team in consecutive ranges. This rank holds `own` of them, from `first` on.

    It is an int, so a solver that sizes a block by another block or by an operator gets the same ranges without knowing
    of them. A plain int stands for rows that every rank holds. Making one is collective, as are its methods.
    """

    team: Team
    first: int
    own: int
    starts: list[int]  # of each rank's range, and then the end
    moved: Move | None = None  # where the solver keeps these rows, if it has placed them anew

    def __new__(cls, own: int, team: Team = ALONE) -> Rows:
        starts = [0]
        for count in team.gathered(int(own)):
            starts.append(starts[-1] + count)
        rows = super().__new__(cls, starts[-1])
        rows.team, rows.first, rows.own, rows.starts = team, starts[team.rank], int(own), starts
        return rows

    @classmethod
    def of(cls, count: int) -> Rows:
        return count if isinstance(count, Rows) else cls(count)

    @classmethod
    def even(cls, count: int, team: Team) -> Rows:
        return cls(count * (team.rank + 1) // team.size - count * team.rank // team.size, team)

    @property
    def is_shared(self) -> bool:
        return self.team.size > 1

    @property
    def index_type(self) -> type[np.signedinteger[Any]]:
        return index_type(self)

    @property
    def numbers(self) -> Array:
        """Of this rank's rows."""
        return np.arange(self.first, self.first + self.own, dtype=self.index_type)

    @property
    def placed(self) -> Rows:
        """The ranges in which a block with these rows is held."""
        return self if self.moved is None else self.moved.rows

    def distinct(self, numbers: Array) -> tuple[Array, Array]:
        """The distinct ones among some rows' numbers, ascending, and each number's place among them. Not collective."""
        if self > _TABLE_GROWTH * len(numbers):
            return np.unique(numbers, return_inverse=True)
        is_listed = np.zeros(self, bool)
        is_listed[numbers] = True
        return np.flatnonzero(is_listed), np.cumsum(is_listed, dtype=np.int32)[numbers] - 1

    def lookup(self, numbers: Array) -> Callable[[Array], Array]:
        """A function like `values[numbers]`, where each rank gives it the values of its own rows."""
        if not self.is_shared:
            return lambda values: np.asarray(values[numbers])
        wanted, places = self.distinct(numbers)
        route = Route(self, wanted)
        return lambda values: np.asarray(route.reply(values[route.rows])[places])

    def are_among(self, numbers: Array) -> Array:
        """Which of its own rows some rank lists."""
        is_listed = np.zeros(self.own, bool)
        is_listed[Route(self, self.distinct(numbers)[0]).rows if self.is_shared else numbers] = True
        return is_listed

    def assemble(self, values: Array, rows: Array, cols: Array, width: int) -> sp.csr_array:
        """Its own rows of the matrix that has all the ranks' entries. Repeated ones add up."""
        route = Route(self, rows)
        cols = cols.astype(index_type(width), copy=False)
        return sp.csr_array((route.send(values), (route.rows, route.send(cols))), (self.own, int(width)))

    def placed_values(self, values: Array) -> Array:
        """From a value for each of its own rows, one for each of its placed rows."""
        return values if self.moved is None else self.moved.forward(values)

    def placed_matrix(self, matrix: sp.csr_array) -> sp.csr_array:
        """Its placed rows of a square matrix, with the columns numbered as they are placed."""
        if self.moved is None:
            return matrix
        columns = self.lookup(matrix.indices)(self.moved.numbers)
        placed = self.moved.forward_rows(sp.csr_array((matrix.data, columns, matrix.indptr), matrix.shape))
        placed.sort_indices()
        return placed

    def transposed(self, matrix: sp.csr_array, cols: Rows) -> sp.csr_array:
        """This rank's rows of the transpose, from its rows of the matrix."""
        if not self.is_shared:
            return matrix.T.tocsr()
        return cols.assemble(matrix.data, matrix.indices, np.repeat(self.numbers, np.diff(matrix.indptr)), self)


class Route:
    """Takes an item for each of these rows to the rank that holds the row. Items arrive by rank, in their order."""

    def __init__(self, rows: Rows, numbers: Array) -> None:
        self._team = team = rows.team
        self._order: Array | slice = slice(None)
        self.sent = self.received = np.array([len(numbers)])
        if rows.is_shared:
            owners = np.searchsorted(rows.starts[1:], numbers, "right").astype(np.min_scalar_type(team.size))
            self._order = np.argsort(owners, kind="stable")  # a radix sort, on so narrow a type
            self.sent, ones = np.bincount(owners, minlength=team.size), np.ones(team.size, int)
            self.received = team.exchange(self.sent, ones, ones)
            numbers = (self.send(numbers.astype(rows.index_type, copy=False)) - rows.first).astype(np.int32, copy=False)
        self.rows = numbers  # of the items that arrive, among this rank's own

    def send(self, values: Array) -> Array:
        return self._team.exchange(values[self._order], self.sent, self.received)

    def send_rows(self, matrix: sp.csr_array) -> sp.csr_array:
        """As `send`, where the items are a sparse matrix's rows."""
        team, ones, outgoing = self._team, np.ones(self._team.size, int), matrix[self._order]
        sent = np.diff(outgoing.indptr[np.r_[0, self.sent.cumsum()]]).astype(np.int64)
        received = team.exchange(sent, ones, ones)
        starts = np.r_[0, team.exchange(np.diff(outgoing.indptr).astype(np.int64), self.sent, self.received).cumsum()]
        data = team.exchange(outgoing.data, sent, received)
        indices = team.exchange(outgoing.indices.astype(index_type(matrix.shape[1]), copy=False), sent, received)
        return sp.csr_array((data, indices, starts.astype(index_type(starts[-1]))), (len(self.rows), matrix.shape[1]))

    def reply(self, answers: Array) -> Array:
        """The way back, with an answer to each item that arrived."""
        arrived = self._team.exchange(answers, self.received, self.sent)
        values = np.empty_like(arrived)
        values[self._order] = arrived
        return values


class Move(NamedTuple):
    """A new number for each row, and with it perhaps a new rank."""

    rows: Rows
    numbers: Array
    route: Route

    def forward(self, values: Array) -> Array:
        moved = np.empty((self.rows.own, *values.shape[1:]), values.dtype)
        moved[self.route.rows] = self.route.send(values)
        return moved

    def forward_rows(self, matrix: sp.csr_array) -> sp.csr_array:
        """The same for the rows of a sparse matrix."""
        return self.route.send_rows(matrix)[np.argsort(self.route.rows)]

    def back(self, values: Array) -> Array:
        return self.route.reply(values[self.route.rows])
