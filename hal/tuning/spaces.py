"""The configurations in which an instruction can run: its default, and those that `smgp tune` tries."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, Protocol, TypeVar

from smgp.hal.device import DeviceInfo
from smgp.hal.formats import Format
from smgp.hal.isa import Op
from smgp.hal.tuning.winners import Key, Knobs


class Config(Protocol):
    @property
    def knobs(self) -> Knobs:
        """What tells it from the other candidates, without what follows from the exact shape."""


C = TypeVar("C", bound=Config)


@dataclass(frozen=True, eq=False)
class Space(Generic[C]):
    """The first two functions take the format, the facts of a launch and those of the device."""

    default: Callable[..., C]
    candidates: Callable[..., Iterable[C]]  # only such as are valid for that very launch
    shape_class: Callable[..., str]  # takes only the facts of the launch


class Choice(NamedTuple):
    """A launch that needs a configuration."""

    space: Space[Any]
    op: Op
    format: Format
    given: tuple[Hashable, ...]

    def key(self, device: DeviceInfo) -> Key:
        return Key.on(device, self.op.label, self.format, self.space.shape_class(*self.given))

    def config(self, knobs: Knobs | None, device: object) -> Config:
        """The candidate with these knobs. If this launch has none such, as after an upgrade, the default."""
        arguments = self.format, *self.given, device
        matches = (each for each in self.space.candidates(*arguments) if each.knobs == knobs) if knobs else iter(())
        config: Config = next(matches, None) or self.space.default(*arguments)
        return config

    def all_knobs(self, device: object) -> list[Knobs]:
        """Those of the default, and then of each other candidate."""
        configs = self.config(None, device), *self.space.candidates(self.format, *self.given, device)
        return list({tuple(config.knobs.items()): config.knobs for config in configs}.values())
