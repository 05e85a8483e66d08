"""Writing a plot."""

from __future__ import annotations

from pathlib import Path

from matplotlib.figure import Figure

from smgp.hal.atomic import replacing


def save_figure(figure: Figure, path: Path) -> None:
    """Write a plot in the format that the path's suffix names."""
    with replacing(path) as stream:
        figure.savefig(stream, format=path.suffix[1:].lower(), dpi=130)
