"""The layout of `smgp --help`."""

from __future__ import annotations

from typing import Any

import typer
from typer.core import TyperGroup

SECTIONS = {
    "Compute": ("spectral", "matmul"),
    "Devices": ("info", "doctor", "diff"),
    "Write and measure kernels": ("init", "bench", "profile", "tune", "cache"),
    "Decisions of @optimize": ("policy", "config", "kpi"),
    "The FPGA card": ("rtl", "vm", "selftest"),
}


class SectionedGroup(TyperGroup):
    """Lists commands under the headings of SECTIONS, each with the whole first paragraph of its help."""

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        sections = SECTIONS if ctx.parent is None else {}
        listed = [name for names in sections.values() for name in names]
        others = tuple(name for name in self.commands if name not in listed)
        width = max(map(len, self.commands))
        for heading, names in {**sections, "Commands": others}.items():
            if names:
                with formatter.section(heading):
                    formatter.write_dl([(name.ljust(width), self._summary(name)) for name in names])

    def _summary(self, name: str) -> str:
        return (self.commands[name].help or "").partition("\n\n")[0]


def command_group(summary: str) -> typer.Typer:
    """A command that has subcommands, such as `smgp rtl`."""
    return typer.Typer(cls=SectionedGroup, no_args_is_help=True, rich_markup_mode=None, help=summary)
