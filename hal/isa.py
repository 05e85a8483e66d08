"""The instruction set: encodings, and the operands that each instruction takes.

Validation, the golden model, the GPU back ends and the ISA page all read these tables.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from enum import IntEnum, IntFlag
from typing import NamedTuple

from smgp.hal.errors import DeviceFaultError
from smgp.hal.formats import NUMERIC, WORD_BITS, Format, words_for
from smgp.hal.window import Window

VERSION = "1.0"
MAX_DIMENSION = 2**31 - 2
MAX_DESCRIPTORS = 2**16
MAX_NEAREST = 256
MAX_MATCHED = 64


class Opcode(IntEnum):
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
    START = 0x01
    DONE_IRQ = 0x02
    CHAINED = 0x04


class Engine(IntFlag):
    SPECTRAL = 0x01
    HD = 0x02
    TOPOLOGY = 0x04
    REWRITE = 0x08
    DENSE = 0x10


class Irq(IntEnum):
    """Interrupt numbers. Each stays pending until it is acknowledged."""

    DONE = 0
    FAULT = 1
    CLAMPED = 2


class Op(IntEnum):
    """An instruction's top byte: opcode, then sub-opcode."""

    NOP = 0x00
    DEGREE_SCALE = 0x10
    LAPLACIAN = 0x11
    SPARSE_STEP = 0x20
    BIND = 0x30
    PERMUTE = 0x31
    BUNDLE = 0x32
    HAMMING = 0x33
    SEARCH = 0x34
    DISTANCES = 0x40
    SPANNING_TREE = 0x41
    EXTEND = 0x50
    FILTER = 0x51
    COPY = 0x60
    FILL = 0x61
    CONVERT = 0x62
    RANDOM = 0x63
    HALT = 0x70
    MATMUL = 0x80
    AXPBY = 0x81
    SCALE_COLUMNS = 0x82
    COLUMN_NORMS = 0x83
    RELU = 0x84
    CONV2D = 0x85

    @property
    def opcode(self) -> Opcode:
        return Opcode(self >> 4)

    @property
    def sub_opcode(self) -> int:
        return self & 0xF

    @property
    def label(self) -> str:
        return self._name_.lower()

    @classmethod
    def named(cls, label: str) -> Op:
        if label.upper() not in cls.__members__:
            raise ValueError(f"unknown instruction {label!r}; there are {', '.join(op.label for op in cls)}")
        return cls[label.upper()]


# The card's decoder and its driver know these alone. To them the others are unknown opcodes.
CARD_OPS = tuple(op for op in Op if op not in (Op.RELU, Op.CONV2D))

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
        word = 0
        for value, (name, (low, width)) in zip(self, FIELDS.items(), strict=True):
            if not 0 <= value < 1 << width:
                raise ValueError(f"{name} {value} does not fit in {width} bits")
            word |= int(value) << low
        return word

    @classmethod
    def decode(cls, word: int) -> Instruction:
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

    The elements of `bits` are single bits, and each row of them starts on a word.
    """

    handle: int
    offset: int
    rows: int
    cols: int
    stride: int
    format: Format

    @property
    def row_words(self) -> int:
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
        if not 0 <= start <= stop <= self.cols:
            raise ValueError(f"columns {start} to {stop} are outside a view of {self.cols} columns")
        if self.format is Format.BITS and start % WORD_BITS:
            raise ValueError(f"columns of bits must start at a multiple of {WORD_BITS}, not at {start}")
        return self._replace(offset=self.offset + words_for(start, self.format), cols=stop - start)

    def between_rows(self, start: int, stop: int) -> View:
        if not 0 <= start <= stop <= self.rows:
            raise ValueError(f"rows {start} to {stop} are outside a view of {self.rows} rows")
        return self._replace(offset=self.offset + start * self.pitch * (stop > start), rows=stop - start)


class Descriptor(NamedTuple):
    """An instruction's arguments, in the order of its signature. The last operand is always written.

    In fixed point the scalars are words; `shift` follows sums of array products, and `scalar_shift`
    follows sums of products with scalars.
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
        assert self.operands[-1] is not None
        return self.operands[-1].format


class Operand(NamedTuple):
    """One array of an instruction. Equal letters in the shapes must be equal sizes."""

    name: str
    rows: str
    cols: str
    optional: bool = False
    written: bool = False
    format: Format | None = None  # if it does not follow that of `out`
    may_be_out: bool = False


@dataclass(frozen=True)
class Signature:
    meaning: str
    operands: tuple[Operand, ...] = ()
    scalars: dict[str, float] = field(default_factory=dict)  # with their defaults
    options: tuple[str, ...] = ()
    max_shift: int = 0
    max_scalar_shift: int = 0
    seeded: bool = False
    windowed: bool = False
    formats: tuple[Format, ...] = NUMERIC  # of `out`
    sizes: dict[str, range] = field(default_factory=dict)  # the letters that cannot be any size
    below: dict[str, str] = field(default_factory=dict)  # scalars that must be less than a letter's size

    @property
    def takes_numbers(self) -> bool:
        """Otherwise it works on bits and indices, exactly, and its scalars are whole and not negative."""
        return NUMERIC[0] in self.formats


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

SIGNATURES = {
    Op.NOP: Signature("Does nothing."),
    Op.DEGREE_SCALE: Signature(
        "out[i] = 1 / sqrt(sum of row i's weights), or 0 where that sum is not positive.",
        (_INDPTR, Operand("weights", "1", "e"), Operand("out", "1", "n", written=True)),
        max_shift=30,
    ),
    Op.LAPLACIAN: Signature(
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
    Op.SPARSE_STEP: Signature(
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
    Op.BIND: Signature(
        "out = x xor z: the product of bipolar vectors. It is its own inverse, so it also unbinds.",
        (
            _VECTORS._replace(may_be_out=True),
            Operand("z", "n", "d", may_be_out=True),
            Operand("out", "n", "d", written=True),
        ),
        formats=(_BITS,),
        sizes=_DIMENSION,
    ),
    Op.PERMUTE: Signature(
        "out[i, (j + amount) mod d] = x[i, j].",
        (_VECTORS, Operand("out", "n", "d", written=True)),
        {"amount": 0},
        formats=(_BITS,),
        sizes=_DIMENSION,
        below={"amount": "d"},
    ),
    Op.BUNDLE: Signature(
        "out[j] = the bit that most rows of x have in column j, or ties[j] if neither has more.",
        (_VECTORS, Operand("ties", "1", "d"), Operand("out", "1", "d", written=True)),
        formats=(_BITS,),
        sizes=_DIMENSION,
    ),
    Op.HAMMING: Signature(
        "out[i, j] = the number of bits in which query i and row j of memory differ. The cosine is 1 - 2 out / d.",
        (_QUERIES, _MEMORY, Operand("out", "q", "n", written=True)),
        formats=(_INDEX,),
        sizes=_DIMENSION,
    ),
    Op.SEARCH: Signature(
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
    Op.DISTANCES: Signature(
        "out[i, j] = the number of bits in which rows i and j of x differ.",
        (_VECTORS, Operand("out", "n", "n", written=True)),
        formats=(_INDEX,),
        sizes=_DIMENSION,
    ),
    Op.SPANNING_TREE: Signature(
        "A minimum spanning tree of the symmetric lengths x, by Prim's method from node 0: node j joins by an edge "
        "of length out[j] = x[parents[j], j]. Of equal edges, the one to the lowest node goes first, from the parent "
        "that joined first. parents[0] and out[0] are 0.",
        (Operand("x", "n", "n"), Operand("parents", "1", "n", written=True), Operand("out", "1", "n", written=True)),
        formats=(_INDEX,),
    ),
    Op.EXTEND: Signature(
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
    Op.FILTER: Signature(
        "In order, each row of x is a result if the CSR row of its node in column anchor has an entry j with "
        "indices[j] = its node in column other, and relations[j] = relation.",
        (_INDPTR, _INDICES, _RELATIONS, _MATCHES, _PROGRESS, Operand("out", "c", "p", written=True)),
        {"anchor": 0, "relation": 0, "other": 0},
        formats=(_INDEX,),
        sizes={"p": range(1, MAX_MATCHED + 1)},
        below={"anchor": "p", "other": "p"},
    ),
    Op.COPY: Signature("out = x.", (Operand("x", "n", "w"), _OUT), formats=(*NUMERIC, Format.INDEX)),
    Op.FILL: Signature("out = alpha.", (_OUT,), {"alpha": 0.0}),
    Op.CONVERT: Signature(
        "out = x, from any numeric format to out's. A NaN bound for fixed point is a fault.",
        (Operand("x", "n", "w"), _OUT),
    ),
    Op.RANDOM: Signature(
        "out[i, j] = alpha * u, where u is a 24-bit number in [-1, 1) hashed from seed, i and j.",
        (_OUT,),
        {"alpha": 1.0},
        seeded=True,
    ),
    Op.HALT: Signature("Never finishes: holds the queue until a reset. For testing timeouts and recovery."),
    Op.MATMUL: Signature(
        "out = z + a b, or z - a b with subtract. The shapes are those after transposing.",
        (Operand("a", "n", "k"), Operand("b", "k", "w"), _Z, _OUT),
        options=("transpose_a", "transpose_b", "subtract"),
        max_shift=62,
    ),
    Op.AXPBY: Signature(
        "out = alpha * x + beta * z.", (_X, _Z, _OUT), {"alpha": 1.0, "beta": 1.0}, max_scalar_shift=62
    ),
    Op.SCALE_COLUMNS: Signature(
        "out[i, j] = x[i, j] * scale[j].", (_X, Operand("scale", "1", "w"), _OUT), max_shift=62
    ),
    Op.COLUMN_NORMS: Signature(
        "out[j] = the Euclidean norm of column j of x. Its shift defaults to 0.",
        (Operand("x", "n", "w"), Operand("out", "1", "w", written=True)),
        max_shift=30,
    ),
    Op.RELU: Signature("out = max(x, 0). A NaN stays a NaN.", (_X, _OUT)),
    Op.CONV2D: Signature(
        "Cross-correlation. A row of x is an image [channel, i, j], a row of weights a filter [channel, u, v], and a "
        "row of out a result [filter, i, j]: the sum of weights[channel, u, v] * x[channel, i * stride[0] + u - "
        "padding[0], j * stride[1] + v - padding[1]], where x is 0 outside the image. With relu a negative sum gives "
        "0, and so never clamps.",
        (Operand("x", "n", "p"), Operand("weights", "f", "k"), Operand("out", "n", "r", written=True)),
        options=("relu",),
        max_shift=62,
        windowed=True,
    ),
}


@dataclass
class Batch:
    """Instructions that run in order under one fence; their operands index `descriptors`."""

    instructions: list[Instruction] = field(default_factory=list)
    descriptors: list[Descriptor] = field(default_factory=list)

    def add(self, op: Op, descriptor: Descriptor | None = None, flags: int = 0) -> Batch:
        operand = 0
        if descriptor is not None:
            operand = len(self.descriptors)
            self.descriptors.append(descriptor)
        self.instructions.append(Instruction(op >> 4, op & 0xF, flags, operand))
        return self
