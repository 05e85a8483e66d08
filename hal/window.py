"""The geometry of a convolution, and its one check."""

from __future__ import annotations

import operator
from typing import Any, NamedTuple

# Coordinates in a padded image are 32-bit numbers.
MAX_EXTENT = 2**31 - 2


class Window(NamedTuple):
    """How a kernel moves over each image. Pairs are (down, across), and zeros pad both ends of an axis."""

    image: tuple[int, int, int]  # channels, height, width
    kernel: tuple[int, int]
    stride: tuple[int, int] = (1, 1)
    padding: tuple[int, int] = (0, 0)

    @classmethod
    def of(cls, image: Any, kernel: Any, stride: Any = 1, padding: Any = 0) -> Window:
        """From any integers, with one for both axes where they are equal. Raises ValueError if it is impossible."""
        pairs = {"kernel": kernel, "stride": stride, "padding": padding}
        window = cls(_sizes("image", image, 3), *(_pair(name, value) for name, value in pairs.items()))
        if window.image[0] < 0 or min(window.image[1:]) < 1:
            raise ValueError(f"conv2d: an image needs a row and a column, and cannot be {_text(window.image)}")
        for name, lowest in (("kernel", 1), ("stride", 1), ("padding", 0)):
            pair = getattr(window, name)
            if not lowest <= min(pair) <= max(pair) <= MAX_EXTENT:
                raise ValueError(f"conv2d: {name} is {pair}, not from {lowest} to {MAX_EXTENT:,} on each axis")
        if max(window.padded) > MAX_EXTENT:
            raise ValueError(f"conv2d: the padded image is {_text(window.padded)}; a side may be {MAX_EXTENT:,}")
        if min(window.output) < 1:
            raise ValueError(
                f"conv2d: the {_text(window.kernel)} kernel is larger than the image, "
                f"which is {_text(window.padded)} with its padding"
            )
        return window

    @property
    def padded(self) -> tuple[int, int]:
        return self.image[1] + 2 * self.padding[0], self.image[2] + 2 * self.padding[1]

    @property
    def output(self) -> tuple[int, int]:
        """The height and width of a result."""
        down, across = ((self.padded[axis] - self.kernel[axis]) // self.stride[axis] + 1 for axis in (0, 1))
        return down, across

    def sizes(self, filters: int) -> dict[str, tuple[int, ...]]:
        """What the columns of each operand hold."""
        return {"x": self.image, "weights": (self.image[0], *self.kernel), "out": (filters, *self.output)}


def _pair(name: str, value: Any) -> Any:
    try:
        return (operator.index(value),) * 2
    except TypeError:
        return _sizes(name, value, 2)


def _sizes(name: str, value: Any, count: int) -> Any:
    try:
        sizes = tuple(map(operator.index, value))
    except TypeError:
        sizes = ()
    if len(sizes) != count:
        wanted = "an integer or a pair of integers" if count == 2 else "three integers: channels, height and width"
        raise ValueError(f"conv2d: {name} is {value!r}, not {wanted}")
    return sizes


def _text(sizes: tuple[int, ...]) -> str:
    return " x ".join(map(str, sizes))
