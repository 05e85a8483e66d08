"""The instruction set: encodings, and the operands that each instruction takes.

Each instruction is declared once, as a member of `Op`. Validation, the diff, the card's decoder, the driver's checks
and docs/isa.md all follow from that declaration.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum, IntFlag, unique
from functools import cached_property
from typing import NamedTuple

from smgp.hal.errors import DeviceFaultError
from smgp.hal.formats import FLOATS, NUMERIC, WORD_BITS, Format, words_for
from smgp.hal.window import Window

VERSION = "1.0"
MAX_DIMENSION = 2**31 - 2
MAX_DESCRIPTORS = 2**16
MAX_NEAREST = 256
MAX_MATCHED = 64
MAX_BATCH_NODES = 512


class Opcode(IntEnum):
    """A family of instructions: the top four bits of an instruction word. `Op.opcode` gives an instruction's."""

    NOP = 0
    GRAPH = 1
    SPECTRAL = 2
    HD = 3
    TOPOLOGY = 4
    REWRITE = 5
    MEMORY = 6
    SYSTEM = 7
    DENSE = 8


class Flag(IntFlag):
    """The flag bits of an instruction word, for `SMGPU_HAL.execute`. Combine them with `|`.

    Attributes
    ----------
    START
        Marks the first word of a chain.
    DONE_IRQ
        Raises `Irq.DONE` when the instruction has finished.
    CHAINED
        Marks a word that continues a chain. The queue runs every word in order, with or without START and CHAINED.
    """

    START = 0x01
    DONE_IRQ = 0x02
    CHAINED = 0x04


class Engine(IntFlag):
    """A group of instructions that is reported busy, reset, or left out of a card as one. Combine them with `|`.

    These are the bits of `SMGPU_HAL.engine_mask`, of `int(hal.poll_status())`, and of the mask that
    `SMGPU_HAL.reset` takes. Memory and system instructions belong to no engine, and every device has them.

    Attributes
    ----------
    SPECTRAL
        Degrees, Laplacians and sparse products: the opcodes GRAPH and SPECTRAL.
    HD
        Hypervectors.
    TOPOLOGY
        Pairwise distances, nearest neighbours and spanning trees.
    REWRITE
        Subgraph matching.
    DENSE
        Dense arithmetic, such as matmul.
    """

    SPECTRAL = 0x01
    HD = 0x02
    TOPOLOGY = 0x04
    REWRITE = 0x08
    DENSE = 0x10


class Irq(IntEnum):
    """Interrupt numbers. Each stays pending, in `hal.poll_status().irqs`, until `SMGPU_HAL.ack_irq` clears it.

    Attributes
    ----------
    DONE
        An instruction with `Flag.DONE_IRQ` has finished.
    FAULT
        An instruction failed, and the queue has stopped until a reset.
    CLAMPED
        A fixed-point result was outside its format's range, and was replaced by the nearest end of it.
    """

    DONE = 0
    FAULT = 1
    CLAMPED = 2


class Operand(NamedTuple):
    """One array of an instruction.

    Attributes
    ----------
    name
        The keyword by which `describe` takes it.
    rows, cols
        Its shape. Each is a digit, a letter, or a letter and "+1". Equal letters must be equal sizes.
    optional
        Whether it may be left out.
    written
        Whether it is an output.
    format
        Its format, if that does not follow the format of `out`.
    may_be_out
        Whether this input may be the very same view as `out`.
    """

    name: str
    rows: str
    cols: str
    optional: bool = False
    written: bool = False
    format: Format | None = None
    may_be_out: bool = False


@dataclass(frozen=True)
class Signature:
    """What an instruction takes, and what every device may assume of it.

    Attributes
    ----------
    meaning
        What it computes, as docs/isa.md prints it.
    operands
        Its arrays: the inputs, then the outputs, of which the last is called `out`.
    scalars
        The names of its scalar arguments, with their defaults.
    options
        The names of its true-or-false arguments.
    max_shift, max_scalar_shift
        The largest `Descriptor.shift` and `scalar_shift`; 0 if it does not use that shift.
    seeded, windowed
        Whether it takes a `seed`, and the fields of a convolution's `Window`.
    formats
        The formats that `out` may have, such as `NUMERIC` or `FLOATS`.
    sizes
        The range of each letter that cannot be any size.
    below
        For a scalar that must be less than a size, that size's letter.
    converts
        Whether the inputs may have any of `formats`, rather than the format of `out`.
    shifts_by_default
        Whether `shift` defaults to the format's fractional bits, rather than to 0.
    exact
        Whether float results must equal the golden model's exactly, rather than within a few roundings.
    on_card
        False to leave it off the card. The card has no floats, so a float-only instruction is left off anyway.
    """

    meaning: str
    operands: tuple[Operand, ...] = ()
    scalars: dict[str, float] = field(default_factory=dict)
    options: tuple[str, ...] = ()
    max_shift: int = 0
    max_scalar_shift: int = 0
    seeded: bool = False
    windowed: bool = False
    formats: tuple[Format, ...] = NUMERIC
    sizes: dict[str, range] = field(default_factory=dict)
    below: dict[str, str] = field(default_factory=dict)
    converts: bool = False
    shifts_by_default: bool = True
    exact: bool = False
    on_card: bool = True

    def __post_init__(self) -> None:
        written = [operand.written for operand in self.operands]
        if self.operands and not (written == sorted(written) and written[-1] and self.operands[-1].name == "out"):
            raise ValueError(f"{self.meaning!r} must list its inputs first, then its outputs, and `out` last")

    @cached_property
    def takes_numbers(self) -> bool:
        """Whether it does arithmetic. Otherwise it works on bits and indices, and its scalars are counts."""
        return any(format in NUMERIC for format in self.formats)

    @property
    def is_float_only(self) -> bool:
        """Whether `out` can only be float32 or float64."""
        return all(format in FLOATS for format in self.formats)

    @cached_property
    def missing_formats(self) -> frozenset[Format]:
        """The numeric formats that an arithmetic instruction has for none of its operands."""
        if not self.takes_numbers:
            return frozenset()
        return frozenset(NUMERIC).difference(self.formats, (operand.format for operand in self.operands))


_INDPTR = Operand("indptr", "1", "n+1", format=Format.INDEX)
_INDICES = Operand("indices", "1", "e", format=Format.INDEX)
_X = Operand("x", "n", "w", may_be_out=True)
_Z = Operand("z", "n", "w", optional=True, may_be_out=True)
_OUT = Operand("out", "n", "w", written=True)

_BITS, _INDEX = Format.BITS, Format.INDEX
_VECTORS = Operand("x", "n", "d", format=_BITS)
_QUERIES = Operand("queries", "q", "d", format=_BITS)
_MEMORY = Operand("memory", "n", "d", format=_BITS)
_DIMENSION = {"d": range(1, MAX_DIMENSION + 1)}
_RELATIONS = Operand("relations", "1", "e", optional=True)
_MATCHES = Operand("x", "m", "p")
_PROGRESS = Operand("progress", "1", "3", written=True)


@unique
class Op(IntEnum):
    """An instruction. Its value is the top byte of the instruction word: the opcode, then the sub-opcode.

    Store an instruction's arguments with `SMGPU_HAL.describe`, and queue it with `SMGPU_HAL.execute`.
    `smgp.hal.isa.SIGNATURES[op]` says what it takes and computes, as docs/isa.md does.

    Examples
    --------
    >>> from smgp.hal import Op
    >>> Op.AXPBY.opcode.name, Op.AXPBY.sub_opcode, Op.AXPBY.label
    ('DENSE', 1, 'axpby')
    >>> Op.named("matmul") is Op.MATMUL
    True
    """

    _signature: Signature

    def __new__(cls, code: int, signature: Signature | None = None) -> Op:
        member = int.__new__(cls, code)
        member._value_ = code
        if signature is not None:
            member._signature = signature
        return member

    NOP = 0x00, Signature("Does nothing.")
    DEGREE_SCALE = (
        0x10,
        Signature(
            "out[i] = 1 / sqrt(sum of row i's weights), or 0 where that sum is not positive.",
            (_INDPTR, Operand("weights", "1", "e"), Operand("out", "1", "n", written=True)),
            max_shift=30,
        ),
    )
    LAPLACIAN = (
        0x11,
        Signature(
            "With scale: out[e] = -weights[e] * round(scale[i] * scale[j]) for entry e at (i, j), and "
            "diagonal[i] = 1 where scale[i] is not 0. Without: out = -weights, and diagonal = the row sums.",
            (
                _INDPTR,
                _INDICES,
                Operand("weights", "1", "e"),
                Operand("scale", "1", "n", optional=True),
                Operand("diagonal", "1", "n", written=True),
                Operand("out", "1", "e", written=True),
            ),
            max_shift=30,
        ),
    )
    SPARSE_STEP = (
        0x20,
        Signature(
            "out = alpha * round(A x) + beta * x + gamma * z, where A is the CSR matrix plus the diagonal.",
            (
                _INDPTR,
                _INDICES,
                Operand("values", "1", "e"),
                Operand("diagonal", "1", "n", optional=True),
                Operand("x", "n", "w"),
                _Z,
                _OUT,
            ),
            {"alpha": 1.0, "beta": 0.0, "gamma": 0.0},
            max_shift=62,
            max_scalar_shift=62,
        ),
    )
    SPARSE_PRODUCT = (
        0x21,
        Signature(
            "out = alpha * A x + gamma * z, where A is a CSR matrix of n rows and m columns.",
            (_INDPTR, _INDICES, Operand("values", "1", "e"), Operand("x", "m", "w"), _Z, _OUT),
            {"alpha": 1.0, "gamma": 0.0},
            formats=FLOATS,
        ),
    )
    LAPLACIAN_STEP = (
        0x22,
        Signature(
            "out[i] = beta * x[i] + (alpha * (s + diagonal[i] * x[i]) + gamma * z[i]) / divisor[i], where s is the sum "
            "of weights[e] * (x[i] - x[j]) over the entries e at (i, j). The differences are formed first, so s is "
            "accurate even where x is nearly constant.",
            (
                _INDPTR,
                _INDICES,
                Operand("weights", "1", "e"),
                Operand("diagonal", "n", "1", optional=True),
                Operand("divisor", "n", "1", optional=True),
                Operand("x", "n", "w"),
                _Z,
                _OUT,
            ),
            {"alpha": 1.0, "beta": 0.0, "gamma": 0.0},
            formats=FLOATS,
        ),
    )
    EIGENPAIRS = (
        0x23,
        Signature(
            "The k lowest eigenpairs of the Laplacians of g graphs. Graph i has the CSR rows from starts[i] to "
            f"starts[i + 1], at most {MAX_BATCH_NODES}, and its columns count from 0. Repeated entries add up, and the "
            "heavier direction of an edge counts. A weight that is negative or not finite is a fault. counts[i] = its "
            "components and edges. scales[i] = its largest degree without loops, or 1 if that is 0 or with normalized. "
            "values[i] = the eigenvalues of L / scales[i], ascending, and residuals[i] their residuals' norms. Its "
            "rows of out hold the vectors: first a non-negative one for each component, larger and then earlier "
            "components first. The others have a positive product with the first column that random draws from seed. "
            "Columns past its number of nodes are 0.",
            (
                Operand("starts", "1", "g+1", format=_INDEX),
                _INDPTR,
                _INDICES,
                Operand("weights", "1", "e"),
                Operand("counts", "g", "2", written=True, format=_INDEX),
                Operand("scales", "g", "1", written=True),
                Operand("values", "g", "k", written=True),
                Operand("residuals", "g", "k", written=True),
                Operand("out", "n", "k", written=True),
            ),
            options=("normalized",),
            seeded=True,
            formats=FLOATS,
        ),
    )
    BIND = (
        0x30,
        Signature(
            "out = x xor z: the product of bipolar vectors. It is its own inverse, so it also unbinds.",
            (
                _VECTORS._replace(may_be_out=True),
                Operand("z", "n", "d", may_be_out=True),
                Operand("out", "n", "d", written=True),
            ),
            formats=(_BITS,),
            sizes=_DIMENSION,
        ),
    )
    PERMUTE = (
        0x31,
        Signature(
            "out[i, (j + amount) mod d] = x[i, j].",
            (_VECTORS, Operand("out", "n", "d", written=True)),
            {"amount": 0},
            formats=(_BITS,),
            sizes=_DIMENSION,
            below={"amount": "d"},
        ),
    )
    BUNDLE = (
        0x32,
        Signature(
            "out[j] = the bit that most rows of x have in column j, or ties[j] if neither has more.",
            (_VECTORS, Operand("ties", "1", "d"), Operand("out", "1", "d", written=True)),
            formats=(_BITS,),
            sizes=_DIMENSION,
        ),
    )
    HAMMING = (
        0x33,
        Signature(
            "out[i, j] = the number of bits in which query i and row j of memory differ. The cosine is 1 - 2 out / d.",
            (_QUERIES, _MEMORY, Operand("out", "q", "n", written=True)),
            formats=(_INDEX,),
            sizes=_DIMENSION,
        ),
    )
    SEARCH = (
        0x34,
        Signature(
            "out[i] = the k rows of memory nearest to query i, and distances[i] their Hamming distances: nearest "
            "first, and of equals the lowest row. Row j is left out where skip[j] is 1. If too few rows remain, the "
            "rest of out is -1, and of distances 2^31 - 1.",
            (
                _QUERIES,
                _MEMORY,
                Operand("skip", "1", "n", optional=True, format=_BITS),
                Operand("distances", "q", "k", written=True),
                Operand("out", "q", "k", written=True),
            ),
            formats=(_INDEX,),
            sizes=_DIMENSION | {"k": range(MAX_NEAREST + 1)},
        ),
    )
    DISTANCES = (
        0x40,
        Signature(
            "out[i, j] = the number of bits in which rows i and j of x differ.",
            (_VECTORS, Operand("out", "n", "n", written=True)),
            formats=(_INDEX,),
            sizes=_DIMENSION,
        ),
    )
    SPANNING_TREE = (
        0x41,
        Signature(
            "A minimum spanning tree of the symmetric lengths x, by Prim's method from node 0: node j joins by an edge "
            "of length out[j] = x[parents[j], j]. Of equal edges, the one to the lowest node goes first, from the "
            "parent that joined first. parents[0] and out[0] are 0.",
            (
                Operand("x", "n", "n"),
                Operand("parents", "1", "n", written=True),
                Operand("out", "1", "n", written=True),
            ),
            formats=(_INDEX,),
        ),
    )
    NEAREST = (
        0x42,
        Signature(
            "neighbors[i] = the k other rows of x nearest to row i, and out[i] their squared Euclidean distances: "
            "nearest first, and of equals the lowest row. A distance adds the squared differences in the order of the "
            "columns, and rounds each step. If too few rows are at a finite distance, the rest of neighbors is -1, "
            "and of out the largest finite number.",
            (
                Operand("x", "n", "w"),
                Operand("neighbors", "n", "k", written=True, format=_INDEX),
                Operand("out", "n", "k", written=True),
            ),
            formats=FLOATS,
            exact=True,
        ),
    )
    EXTEND = (
        0x50,
        Signature(
            "Each row of x is a partial match: p nodes. In order, for each row and each entry j in the CSR row of its "
            "node in column anchor, the row followed by indices[j] is a result, if it does not hold that node already, "
            "relations[j] = relation and labels[j] = label. labels[j] is the label of the node indices[j]. The first "
            "row of x passes over its first start entries.",
            (
                _INDPTR,
                _INDICES,
                _RELATIONS,
                Operand("labels", "1", "e", optional=True),
                _MATCHES,
                _PROGRESS,
                Operand("out", "c", "p+1", written=True),
            ),
            {"anchor": 0, "relation": 0, "label": 0, "start": 0},
            formats=(_INDEX,),
            sizes={"p": range(1, MAX_MATCHED + 1)},
            below={"anchor": "p"},
        ),
    )
    FILTER = (
        0x51,
        Signature(
            "In order, each row of x is a result if the CSR row of its node in column anchor has an entry j with "
            "indices[j] = its node in column other, and relations[j] = relation.",
            (_INDPTR, _INDICES, _RELATIONS, _MATCHES, _PROGRESS, Operand("out", "c", "p", written=True)),
            {"anchor": 0, "relation": 0, "other": 0},
            formats=(_INDEX,),
            sizes={"p": range(1, MAX_MATCHED + 1)},
            below={"anchor": "p", "other": "p"},
        ),
    )
    COPY = 0x60, Signature("out = x.", (Operand("x", "n", "w"), _OUT), formats=(*NUMERIC, Format.INDEX), exact=True)
    FILL = 0x61, Signature("out = alpha.", (_OUT,), {"alpha": 0.0}, exact=True)
    CONVERT = (
        0x62,
        Signature(
            "out = x, from any numeric format to out's. A NaN bound for fixed point is a fault.",
            (Operand("x", "n", "w"), _OUT),
            converts=True,
            exact=True,
        ),
    )
    RANDOM = (
        0x63,
        Signature(
            "out[i, j] = alpha * u, where u is a 24-bit number in [-1, 1) hashed from seed, i and j.",
            (_OUT,),
            {"alpha": 1.0},
            seeded=True,
            exact=True,
        ),
    )
    HALT = 0x70, Signature("Never finishes: holds the queue until a reset. For testing timeouts and recovery.")
    MATMUL = (
        0x80,
        Signature(
            "out = z + a b, or z - a b with subtract. The shapes are those after transposing.",
            (Operand("a", "n", "k"), Operand("b", "k", "w"), _Z, _OUT),
            options=("transpose_a", "transpose_b", "subtract"),
            max_shift=62,
        ),
    )
    AXPBY = (
        0x81,
        Signature("out = alpha * x + beta * z.", (_X, _Z, _OUT), {"alpha": 1.0, "beta": 1.0}, max_scalar_shift=62),
    )
    SCALE_COLUMNS = (
        0x82,
        Signature("out[i, j] = x[i, j] * scale[j].", (_X, Operand("scale", "1", "w"), _OUT), max_shift=62),
    )
    COLUMN_NORMS = (
        0x83,
        Signature(
            "out[j] = the Euclidean norm of column j of x. Its shift defaults to 0.",
            (Operand("x", "n", "w"), Operand("out", "1", "w", written=True)),
            max_shift=30,
            shifts_by_default=False,
        ),
    )
    RELU = 0x84, Signature("out = max(x, 0). A NaN stays a NaN.", (_X, _OUT), exact=True)
    CONV2D = (
        0x85,
        Signature(
            "Cross-correlation. A row of x is an image [channel, i, j], a row of weights a filter [channel, u, v], "
            "and a row of out a result [filter, i, j]: the sum of weights[channel, u, v] * x[channel, i * stride[0] + "
            "u - padding[0], j * stride[1] + v - padding[1]], where x is 0 outside the image. With relu a negative sum "
            "gives 0, and so never clamps.",
            (Operand("x", "n", "p"), Operand("weights", "f", "k"), Operand("out", "n", "r", written=True)),
            options=("relu",),
            max_shift=62,
            windowed=True,
            on_card=False,
        ),
    )
    SCALE_ROWS = (
        0x86,
        Signature(
            "out[i, j] = alpha * x[i, j] * scale[i], or alpha * x[i, j] / scale[i] with divide.",
            (_X, Operand("scale", "n", "1"), _OUT),
            {"alpha": 1.0},
            options=("divide",),
            formats=FLOATS,
        ),
    )
    ROW_NORMS = (
        0x87,
        Signature(
            "out[i] = the Euclidean norm of row i of x, even where the squares would overflow or underflow.",
            (Operand("x", "n", "w"), Operand("out", "n", "1", written=True)),
            formats=FLOATS,
        ),
    )
    HARDMAX = (
        0x88,
        Signature(
            "out[i, j] = 1 where x[i, j] is the first of the largest elements of row i, and 0 elsewhere. A NaN counts "
            "as the largest.",
            (_X, _OUT),
            formats=FLOATS,
            exact=True,
        ),
    )
    MATMUL_RELU = (
        0x89,
        Signature(
            "out = max(a b, 0). A NaN stays a NaN.",
            (Operand("a", "n", "k"), Operand("b", "k", "w"), _OUT),
            formats=FLOATS,
        ),
    )

    @property
    def opcode(self) -> Opcode:
        """The instruction's family: the first argument of `SMGPU_HAL.execute`."""
        return Opcode(self >> 4)

    @property
    def sub_opcode(self) -> int:
        """Its number within the family: the second argument of `SMGPU_HAL.execute`."""
        return self & 0xF

    @property
    def label(self) -> str:
        """Its name in lower case, as messages and the command line spell it."""
        return self._name_.lower()

    @classmethod
    def named(cls, label: str) -> Op:
        """The instruction with this name, in any letter case. Raises ValueError if there is none."""
        if label.upper() not in cls.__members__:
            raise ValueError(f"unknown instruction {label!r}; there are {', '.join(op.label for op in cls)}")
        return cls[label.upper()]


SIGNATURES = {op: op._signature for op in Op}
# The card's decoder and its driver know only these. To them the others are unknown opcodes.
CARD_OPS = tuple(op for op in Op if SIGNATURES[op].on_card and not SIGNATURES[op].is_float_only)

ALL_ENGINES = sum(Engine)
_ENGINES = {Opcode[name]: engine for name, engine in Engine.__members__.items()} | {Opcode.GRAPH: Engine.SPECTRAL}
# Memory and system instructions belong to the queue, not to an engine.
ENGINE_OF = {op: int(_ENGINES.get(op.opcode, 0)) for op in Op}

FIELDS = {"opcode": (28, 4), "sub_opcode": (24, 4), "flags": (16, 8), "operand": (0, 16)}
_RESERVED_FLAGS = 0xFF & ~sum(Flag)
_OPS = {op.value: op for op in Op}


class Instruction(NamedTuple):
    """The fields of an instruction word; FIELDS gives the lowest bit and the width of each."""

    opcode: int
    sub_opcode: int = 0
    flags: int = 0
    operand: int = 0

    def encode(self) -> int:
        """The 32-bit word. Raises ValueError if a field does not fit."""
        word = 0
        for value, (name, (low, width)) in zip(self, FIELDS.items(), strict=True):
            if not 0 <= value < 1 << width:
                raise ValueError(f"{name} {value} does not fit in {width} bits")
            word |= int(value) << low
        return word

    @classmethod
    def decode(cls, word: int) -> Instruction:
        """The fields of a 32-bit word, whether or not they name an instruction."""
        if not 0 <= word < 1 << 32:
            raise ValueError(f"instruction {word:#x} does not fit in 32 bits")
        return cls(*[int(word) >> low & (1 << width) - 1 for low, width in FIELDS.values()])

    @property
    def op(self) -> Op | None:
        """The operation, or None if these codes name none."""
        return _OPS.get(self.opcode << 4 | self.sub_opcode)

    def legal_op(self) -> Op:
        """The operation, or the fault that a decoder reports for this word."""
        op = self.op
        if op is None:
            raise DeviceFaultError(f"unknown opcode {self.opcode}, sub-opcode {self.sub_opcode}")
        if reserved := int(self.flags) & _RESERVED_FLAGS:
            raise DeviceFaultError(f"reserved flag bits {reserved:#04x} are set")
        if self.operand and not SIGNATURES[op].operands:
            raise DeviceFaultError("the operand field is reserved and must be 0")
        return op

    def __str__(self) -> str:
        return f"{'instruction' if self.op is None else self.op.label} ({self.encode():#010x})"


class View(NamedTuple):
    """A row-major matrix in a buffer. `offset` counts words; `stride` counts elements between rows.

    Get one from `MemoryMapper.view`, and pass it to `SMGPU_HAL.describe` as an operand. It holds no data itself.
    In the format `bits` the elements are single bits, and each row of them starts on a word.

    Examples
    --------
    >>> from smgp.hal import Format
    >>> from smgp.hal.isa import View
    >>> matrix = View(handle=1, offset=0, rows=4, cols=8, stride=8, format=Format.FLOAT32)
    >>> corner = matrix.between_rows(1, 3).columns(2, 5)
    >>> corner.offset, corner.rows, corner.cols, corner.stride
    (10, 2, 3, 8)
    """

    handle: int
    offset: int
    rows: int
    cols: int
    stride: int
    format: Format

    @property
    def row_words(self) -> int:
        """Words that hold one row's elements."""
        return words_for(self.cols, self.format)

    @property
    def pitch(self) -> int:
        """Words from one row to the next."""
        return words_for(self.stride, self.format)

    @property
    def span(self) -> int:
        """Words from the first element to just past the last."""
        return self.rows and self.cols and (self.rows - 1) * self.pitch + self.row_words

    def columns(self, start: int, stop: int) -> View:
        """The view `[:, start:stop]` of the same memory. Raises ValueError if that lies outside this one."""
        if not 0 <= start <= stop <= self.cols:
            raise ValueError(f"columns {start} to {stop} are outside a view of {self.cols} columns")
        if self.format is Format.BITS and start % WORD_BITS:
            raise ValueError(f"columns of bits must start at a multiple of {WORD_BITS}, not at {start}")
        return self._replace(offset=self.offset + words_for(start, self.format), cols=stop - start)

    def between_rows(self, start: int, stop: int) -> View:
        """The view `[start:stop]` of the same memory. Raises ValueError if that lies outside this one."""
        if not 0 <= start <= stop <= self.rows:
            raise ValueError(f"rows {start} to {stop} are outside a view of {self.rows} rows")
        # An empty view keeps this one's offset, since its own could lie past the end of the buffer.
        skipped = start * self.pitch if stop > start else 0
        return self._replace(offset=self.offset + skipped, rows=stop - start)


class Descriptor(NamedTuple):
    """An instruction's arguments, in the order of its signature. The last operand is always written.

    `smgp.hal.descriptors.describe` builds one from named arguments. In fixed point the scalars are words, and a
    sum is divided by a power of two before it is rounded: by 2^shift if it sums products of arrays, and by
    2^scalar_shift if it sums products with scalars.
    """

    operands: tuple[View | None, ...]
    scalars: tuple[float, ...] = ()
    shift: int = 0
    scalar_shift: int = 0
    options: frozenset[str] = frozenset()
    seed: int = 0
    window: Window | None = None

    @property
    def format(self) -> Format:
        """The format of `out`, in which the instruction computes."""
        assert self.operands[-1] is not None
        return self.operands[-1].format


@dataclass
class Batch:
    """Instructions that run in order under one fence; their operands index `descriptors`."""

    instructions: list[Instruction] = field(default_factory=list)
    descriptors: list[Descriptor] = field(default_factory=list)

    def add(self, op: Op, descriptor: Descriptor | None = None, flags: int = 0) -> Batch:
        """Append an instruction with its descriptor, and return this batch, so that calls can be chained."""
        operand = 0
        if descriptor is not None:
            operand = len(self.descriptors)
            self.descriptors.append(descriptor)
        self.instructions.append(Instruction(op >> 4, op & 0xF, flags, operand))
        return self
