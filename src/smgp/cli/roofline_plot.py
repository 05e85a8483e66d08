"""The picture of a roofline."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from smgp.cli.output import figure as rounded
from smgp.files.figures import save_figure
from smgp.workbench.roofline import Roofline


def write_roofline(path: Path, title: str, roofline: Roofline) -> None:
    timing, peaks = roofline
    figure = Figure(figsize=(7.5, 5), layout="constrained")
    axes = figure.subplots()
    axes.set(xscale="log", yscale="log", xlabel="FLOP per byte that must move", ylabel="GFLOP/s")
    axes.set_title(f"{title}, projected" if timing.counters else title, parse_math=False, wrap=True)
    corners = [peaks.knee, peaks.arithmetic_gflops / peaks.streaming_gbps, roofline.intensity or peaks.knee]
    across = np.array([min(corners) / 8, corners[1], max(corners) * 8])
    roof = f"ceiling: {rounded(peaks.streaming_gbps)} GB/s, {rounded(peaks.arithmetic_gflops)} GFLOP/s"
    axes.plot(across, np.minimum(across * peaks.streaming_gbps, peaks.arithmetic_gflops), color="C0", label=roof)
    if peaks.gflops < peaks.arithmetic_gflops:
        plain = f"a copy and a matmul: {rounded(peaks.gbps)} GB/s, {rounded(peaks.gflops)} GFLOP/s"
        bend = np.array([across[0], peaks.knee, across[-1]])
        axes.plot(bend, np.minimum(bend * peaks.gbps, peaks.gflops), "--", color="C0", label=plain)
    axes.axvline(peaks.knee, linestyle=":", color="grey", label=f"knee: {rounded(peaks.knee)} FLOP/byte")
    share = "past the ceiling" if roofline.is_impossible else f"{roofline.share:.1%} of the ceiling"
    label = f"this run: {share}" + (", data in the cache" if timing.fits_in_cache else "")
    axes.plot(roofline.intensity, timing.gflops, "o", color="C3", label=label)
    axes.grid(alpha=0.3)
    axes.legend(loc="best")
    save_figure(figure, path)
