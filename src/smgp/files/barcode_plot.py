"""The picture of a barcode."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from smgp.files.figures import save_figure
from smgp.hal.formats import Array

_MAX_BARS = 200


def write_barcode(path: Path, diagrams: list[Array], scale: float | None) -> None:
    figure = Figure(figsize=(8, 1 + 2 * len(diagrams)), layout="constrained")
    panels = figure.subplots(len(diagrams), sharex=True, squeeze=False)[:, 0]
    ends = np.concatenate(diagrams)
    edge = 1.1 * ends.max(initial=scale or 0, where=np.isfinite(ends)) or 1
    for dimension, (panel, bars) in enumerate(zip(panels, diagrams, strict=True)):
        longest = bars[np.argsort(bars[:, 0] - bars[:, 1], kind="stable")[:_MAX_BARS]]
        rows, endless, colour = -np.arange(len(longest)), np.isinf(longest[:, 1]), f"C{dimension}"
        width = np.clip(90 / max(len(longest), 1), 0.6, 4)
        panel.hlines(rows, longest[:, 0], np.minimum(longest[:, 1], edge), colour, linewidth=width)
        panel.scatter(np.full(endless.sum(), edge), rows[endless], color=colour, marker=">")
        shown = f", the longest {len(longest)} shown" if len(longest) < len(bars) else ""
        title = f"Dimension {dimension}: {len(bars):,} {'bar' if len(bars) == 1 else 'bars'}{shown}"
        panel.set(title=title, yticks=[], xlim=(ends.min(initial=0), 1.02 * edge))
        if scale is not None:
            panel.axvline(scale, color="grey", linestyle=":")
    panels[-1].set_xlabel("distance" if scale is None else f"distance (dotted: the scale, {scale:.4g})")
    save_figure(figure, path)
