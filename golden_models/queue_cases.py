"""Chains for the queue: flags, illegal instruction words, and operands that must make a device fault."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from smgp.golden_models.case import Case, Chain, Queueing
from smgp.hal.formats import WORD_MAX, WORD_MIN, Array, Format
from smgp.hal.isa import FIELDS, SIGNATURES, Flag, Instruction, Op

_BYSTANDER = Case(Op.COPY, Format.INDEX, {"x": np.array([[1, 2, 3]], np.int32), "out": np.zeros((1, 3), np.int32)})


def queued(case: Case, **queueing: object) -> Case:
    """The case with these fields of `Queueing`."""
    return replace(case, queueing=Queueing(**queueing))  # type: ignore[arg-type]


def control_chains() -> Iterator[Chain]:
    """Every legal flag, `nop`, `halt`, and each way in which an instruction word can be illegal."""
    for flags in range(sum(Flag) + 1):
        yield (queued(_BYSTANDER, flags=flags),)
        yield (queued(_BYSTANDER, before=(_word(Op.NOP, flags),)),)
    # With a conversion that clamps, two interrupts are pending at once.
    arrays = {name: np.full((1, 1), WORD_MAX, np.int32) for name in ("x", "out")}
    yield queued(_BYSTANDER, flags=Flag.DONE_IRQ), Case(Op.CONVERT, Format.Q8_24, arrays, formats={"x": Format.Q16_16})
    yield queued(_BYSTANDER, before=(_word(Op.HALT),), stops=True), _BYSTANDER
    yield (queued(_BYSTANDER, probes=True),)

    illegal = [_word(Op.NOP, 1 << bit) for bit in range(FIELDS["flags"][1]) if not sum(Flag) >> bit & 1]
    illegal += [_word(op, operand=1 << bit) for op in (Op.NOP, Op.HALT) for bit in range(FIELDS["operand"][1])]
    codes = [Instruction(code >> 4, code & 0xF) for code in range(256)]
    illegal += [code.encode() for code in codes if code.op is None]
    for word in illegal:
        yield _between(queued(_BYSTANDER, before=(word,), stops=True))


def faulting_chains(case: Case) -> Iterator[Chain]:
    """The case with one word of its operands wrong, in each way that the instruction must notice."""
    for name, place, value in _damages(case):
        damaged = case.arrays[name].copy()
        damaged[place] = value
        yield _between(queued(replace(case, arrays=case.arrays | {name: damaged}), stops=True))


def _damages(case: Case) -> Iterator[tuple[str, tuple[int, int], float]]:
    arrays = case.arrays
    if case.op is Op.CONVERT and case.format.is_fixed and not case.format_of("x").is_fixed:
        yield from (("x", place, np.nan) for place in ((0, 0), (-1, -1)))
    if "indptr" not in arrays:
        return
    pointers: Array = arrays["indptr"][0]
    rows, entries = len(pointers) - 1, int(pointers[-1])
    if case.op in (Op.EXTEND, Op.FILTER):
        # These check only the nodes and the pointers that they follow.
        anchor = int(case.scalars[list(SIGNATURES[case.op].scalars).index("anchor")])
        for match in (0, -1):
            node = int(arrays["x"][match, anchor])
            yield from (("x", (match, anchor), wrong) for wrong in _outside(rows))
            yield from (("indptr", (0, node), wrong) for wrong in (-1, pointers[node + 1] + 1))
            yield from (("indptr", (0, node + 1), wrong) for wrong in _outside(entries + 1))
        return
    if case.op is Op.EIGENPAIRS:
        starts = arrays["starts"][0]
        wrong_starts = (0, 1), (0, -1), (1, starts[2]), (-2, rows + 1), (-1, rows - 1), (-1, rows + 1)
        yield from (("starts", (0, at), wrong) for at, wrong in wrong_starts)
        for at, nodes in ((0, starts[1]), (-1, rows - starts[-2])):
            yield "indices", (0, at), nodes
            yield from (("weights", (0, at), wrong) for wrong in (-1e-30, np.inf, np.nan))
    yield from (("indptr", (0, 0), wrong) for wrong in (1, -1))
    yield from (("indptr", (0, rows), wrong) for wrong in (entries - 1, *_outside(entries + 1)))
    for row in (1, rows - 1):
        yield from (("indptr", (0, row), wrong) for wrong in (pointers[row + 1] + 1, *_outside(entries + 1)))
    if "indices" in arrays:
        yield from (
            ("indices", (0, at), wrong) for at in (0, -1) for wrong in _outside(len(arrays.get("x", pointers[1:])))
        )


def _outside(count: int) -> tuple[int, ...]:
    """Indices that are not below `count`: the nearest, and some whose low bits alone would pass."""
    return count, -1, WORD_MIN, 2**30, WORD_MAX


def _word(op: Op, flags: int = 0, operand: int = 0) -> int:
    return Instruction(op.opcode, op.sub_opcode, flags, operand).encode()


def _between(stopper: Case) -> Chain:
    """What is queued before a stop must finish, and what is queued after it must not start."""
    return _BYSTANDER, stopper, _BYSTANDER
