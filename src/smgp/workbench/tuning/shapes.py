"""Other sizes at which to check a proposed kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from smgp.workbench.description import Description

_LARGE = 32  # a smaller size, such as a window or a stride, is a setting more than a length


def free_sizes(description: Description) -> list[str]:
    """Those that are not computed from others."""
    sizes = description.sizes
    return [name for name, formula in sizes.items() if not isinstance(formula, str) or formula in sizes]


def other_sizes(description: Description, values: Mapping[str, float]) -> list[dict[str, float]]:
    """Changes to the free sizes. Where they can differ from each other, they do."""
    free = {name: values[name] for name in free_sizes(description)}
    large = {name: size for name, size in free.items() if size >= _LARGE and isinstance(size, int)}

    def changed(rule: Callable[[int, int], int]) -> dict[str, float]:
        return {name: rule(size, place) for place, (name, size) in enumerate(large.items())}

    # A kernel may need its sizes equal, or multiples of its tiles, so some changes keep that.
    changes = [
        changed(lambda size, place: 5 + 2 * place),
        changed(lambda size, place: (size * 3 // 8 | 1) + 2 * place),
        changed(lambda size, place: size >> 1 + place % 3),
        changed(lambda size, place: size // 2),
        changed(lambda size, place: size + size // 8),
        *(changed(lambda size, place: size // 2) | {name: free[name] + 1} for name in free if name not in large),
    ]
    return [change for place, change in enumerate(changes) if change and change not in changes[:place]]
