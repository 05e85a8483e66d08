"""The design as Verilog, or as C++ for CXXRTL."""

from __future__ import annotations

from typing import Any

from amaranth.back import rtlil, verilog

from smgp.rtl.card import Card
from smgp.rtl.config import Config

TOP = "smgpu"


def _ports(card: Card) -> dict[str, Any]:
    """Named as FPGA tools expect of AXI, such as `s_axil_awaddr`."""
    return {"_".join(path): (signal, None) for path, _, signal in card.signature.flatten(card)}


def to_rtlil(config: Config) -> str:
    card = Card(config)
    return str(rtlil.convert(card, name=TOP, ports=_ports(card), emit_src=False))


def to_verilog(config: Config) -> str:
    card = Card(config)
    return str(verilog.convert(card, name=TOP, ports=_ports(card), emit_src=False))
