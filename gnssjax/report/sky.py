"""Sky maps."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from gnssjax.report import figures

_FEWEST_ROWS = 5


def sky_rms(azimuth_deg: ArrayLike, elevation_deg: ArrayLike, values: ArrayLike, step_deg: int = 5) -> np.ndarray:
    """The RMS of `values` in cells of (elevation from 0°, azimuth from north). NaN where there are under five."""
    azimuth, elevation, value = (np.asarray(each, float) for each in (azimuth_deg, elevation_deg, values))
    known = np.isfinite(azimuth) & np.isfinite(value) & (elevation >= 0) & (elevation <= 90)
    rings, sectors = 90 // step_deg, 360 // step_deg
    ring = np.minimum(elevation[known] * rings // 90, rings - 1)
    cell = (ring * sectors + azimuth[known] * sectors // 360 % sectors).astype(int)
    rows, power = (np.bincount(cell, weights, rings * sectors) for weights in (None, value[known] ** 2))
    return np.sqrt(power / np.where(rows >= _FEWEST_ROWS, rows, np.nan)).reshape(rings, sectors)


def plot_sky(
    azimuth_deg: ArrayLike, elevation_deg: ArrayLike, values: Mapping[str, ArrayLike], *, step_deg: int = 5
) -> Figure:
    """A map of the sky, north up and zenith in the middle, of the RMS of each of `values`, titled by its key."""
    figure = figures.new_figure(4.6, figures.WIDTH if len(values) > 1 else figures.WIDTH / 2)
    grid = figure.subplots(1, len(values), squeeze=False, subplot_kw={"projection": "polar"})
    for panel, (title, value) in zip(grid.flat, values.items(), strict=True):
        rms = sky_rms(azimuth_deg, elevation_deg, value, step_deg)
        top = np.nanquantile(rms, 0.98) if np.isfinite(rms).any() else 1
        turn, zenith_angle = np.linspace(0, 2 * np.pi, rms.shape[1] + 1), np.linspace(90, 0, len(rms) + 1)
        mesh = panel.pcolormesh(turn, zenith_angle, rms, cmap="viridis", vmin=0, vmax=top or 1)
        panel.set(theta_direction=-1, theta_offset=np.pi / 2, rlim=(0, 90), rlabel_position=0)
        panel.set_xticks(np.arange(4) * np.pi / 2, list("NESW"))
        panel.set_yticks([30, 60], ["60°", "30°"], fontsize=8, color=figures.INK)
        panel.grid(color=figures.GREY, alpha=0.5, linewidth=0.6)
        panel.spines["polar"].set_color(figures.GREY)
        panel.set_title(title, fontsize=10.5)
        figure.colorbar(mesh, ax=panel, shrink=0.75, extend="max")
    return figure
