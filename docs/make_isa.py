"""Print docs/isa.md from the ISA's own tables. Run it with `make docs`."""

from smgp.hal import isa

INTRODUCTION = f"""\
# Instruction set, version {isa.VERSION}

<!-- Written by `make docs` from hal/isa.py. -->

An instruction is one 32-bit word. It acts on whole arrays, which its operand field names by indexing a
descriptor. [The HAL page](hal.md) shows how to issue one, and [the numbers page](numbers.md) how results round.
"""

ARRAYS = """\
An array is a row-major view: buffer, offset, rows, columns, stride and format. Equal letters below are equal
sizes, and a size may be 0. `indptr` and `indices` are in the `index` format; all other arrays share the format
of `out`. An output may not overlap another operand, except that an operand marked * may be exactly `out`. An
operand in brackets may be left out.

Each instruction is one pass that an engine can stream: sparse ones walk the rows in order and gather from `x`,
and none keeps state for the next. An `indptr` that does not rise from 0 to e, or a column index outside the
matrix, is a fault; the outputs are then undefined, and nothing else is written.
"""


def table(header: list[str], rows: list[list[object]]) -> str:
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in [header, ["---"] * len(header), *rows])


def operand_text(operand: isa.Operand) -> str:
    text = f"`{operand.name}`{'*' * operand.may_be_out} {operand.rows} x {operand.cols}"
    return f"[{text}]" if operand.optional else text


def parameters(signature: isa.Signature) -> list[str]:
    limits = {"shift": signature.max_shift, "scalar_shift": signature.max_scalar_shift}
    return [
        *(f"`{name}={default:g}`" for name, default in signature.scalars.items()),
        *(f"`{name}`" for name in (*signature.options, *["seed"] * signature.seeded)),
        *(f"`{name}` to {limit}" for name, limit in limits.items() if limit),
    ]


def section(op: isa.Op, signature: isa.Signature) -> str:
    facts = {
        "Reads": [operand_text(operand) for operand in signature.operands if not operand.written],
        "Writes": [operand_text(operand) for operand in signature.operands if operand.written],
        "Parameters": parameters(signature),
    }
    lines = "".join(f"- {name}: {', '.join(items)}\n" for name, items in facts.items() if items)
    meaning = signature.meaning.replace("*", "\\*")
    return (
        f"### `{op.label}` (opcode {op.opcode.value}, sub-opcode {op.sub_opcode})\n\n{meaning}\n\n{lines}".strip()
        + "\n"
    )


def page() -> str:
    fields = [[f"`{name}`", f"{low + width - 1}:{low}"] for name, (low, width) in isa.FIELDS.items()]
    codes = [
        ["Opcodes", ", ".join(f"{code.value} {code.name}" for code in isa.Opcode)],
        ["Flags", ", ".join(f"{flag.value:#04x} {flag.name}" for flag in isa.Flag)],
        ["Engine mask", ", ".join(f"{engine.value:#04x} {engine.name}" for engine in isa.Engine)],
        ["Interrupts", ", ".join(f"{irq.value} {irq.name}" for irq in isa.Irq)],
    ]
    return "\n".join(
        [
            INTRODUCTION,
            table(["Field", "Bits"], fields),
            table(["Kind", "Codes"], codes),
            "DONE_IRQ raises interrupt 0 when the instruction has finished. START and CHAINED mark the first and the\n"
            "continued words of a chain; the queue runs every word in order with or without them. An unknown opcode\n"
            "or sub-opcode, another flag bit, or an operand on an instruction that takes none is a fault.\n",
            "## Instructions\n",
            ARRAYS,
            *(section(op, signature) for op, signature in isa.SIGNATURES.items()),
        ]
    )


if __name__ == "__main__":
    print(page(), end="")
