"""What the user asks of `smgp bench`, `smgp profile` or `smgp tune`."""

from __future__ import annotations

from typing import NamedTuple


class Request(NamedTuple):
    target: str  # an operation's name, a folder or a file
    device: str | None = None
    format: str | None = None
    sizes: tuple[str, ...] = ()  # each `1024` or `k=64`
    operator: str | None = None
    kernel: str | None = None
    grid: str | None = None
    block: str | None = None
    shared_bytes: str | None = None
    runs: int | None = None
    seed: int = 0
    timeout: float = 60.0  # seconds, for one run of a kernel
    with_roofline: bool = False
    untuned: bool = False

    def given_sizes(self) -> dict[str, str]:
        pairs = (text.rpartition("=") for text in self.sizes)
        return {name.strip() or "size": formula for name, _, formula in pairs}
