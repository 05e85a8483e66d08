"""Other sizes at which to check a proposed kernel."""

from __future__ import annotations

from collections.abc import Callable, Mapping

from smgp.workbench.description import Description

_LARGE = 32  # a smaller size, such as a window or a stride, is a setting more than a length


def other_sizes(description: Description, values: Mapping[str, float]) -> list[dict[str, int]]:
    """Changes to the sizes that are not computed from others. Where they can differ from each other, they do."""
    free = [
        name
        for name, formula in description.sizes.items()
        if (not isinstance(formula, str) or formula in description.sizes) and isinstance(values[name], int)
    ]
    large = {name: int(values[name]) for name in free if values[name] >= _LARGE}
    small = {name: int(values[name]) + 1 for name in free if name not in large}

    def changed(rule: Callable[[int, int], int]) -> dict[str, int]:
        return {name: rule(size, place) for place, (name, size) in enumerate(large.items())}

    # A kernel may need its sizes equal, or multiples of its tiles, so some changes keep that.
    changes = [
        changed(lambda size, place: 5 + 2 * place),
        changed(lambda size, place: _LARGE + 1 + 2 * place) | small,
        changed(lambda size, place: (size * 3 // 8 | 1) + 2 * place),
        changed(lambda size, place: size >> 1 + place % 3),
        changed(lambda size, place: size // 2),
        changed(lambda size, place: size + size // 8),
    ]
    return [change for place, change in enumerate(changes) if change and change not in changes[:place]]
