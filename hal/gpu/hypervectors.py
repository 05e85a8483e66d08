"""Launches for the hypervector instructions."""

from __future__ import annotations

from typing import Any

from smgp.hal.isa import Op

LAUNCHES: dict[Op, Any] = {}
