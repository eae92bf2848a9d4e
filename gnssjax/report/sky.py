"""Sky maps."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke
from numpy.typing import ArrayLike

from gnssjax.report import figures

_FEWEST_ROWS = 5


def sky_mean(azimuth_deg: ArrayLike, elevation_deg: ArrayLike, values: ArrayLike, step_deg: int = 5) -> np.ndarray:
    """The mean of `values` in cells of (elevation from 0°, azimuth from north). NaN where there are under five."""
    azimuth, elevation, value = (np.asarray(each, float) for each in (azimuth_deg, elevation_deg, values))
    known = np.isfinite(azimuth) & np.isfinite(value) & (elevation >= 0) & (elevation <= 90)
    rings, sectors = 90 // step_deg, 360 // step_deg
    ring = np.minimum(elevation[known] * rings // 90, rings - 1)
    cell = (ring * sectors + azimuth[known] * sectors // 360 % sectors).astype(int)
    rows, total = (np.bincount(cell, weights, rings * sectors) for weights in (None, value[known]))
    return (total / np.where(rows >= _FEWEST_ROWS, rows, np.nan)).reshape(rings, sectors)


def sky_rms(azimuth_deg: ArrayLike, elevation_deg: ArrayLike, values: ArrayLike, step_deg: int = 5) -> np.ndarray:
    """As `sky_mean`, for the root mean square."""
    return np.sqrt(sky_mean(azimuth_deg, elevation_deg, np.square(np.asarray(values, float)), step_deg))


def sky_panels(count: int) -> tuple[Figure, list[Any]]:
    """A figure with a row of panels for `draw_sky`."""
    figure = figures.new_figure(min(4.6, 9.2 / count + 0.4), figures.WIDTH if count > 1 else figures.WIDTH / 2)
    return figure, list(figure.subplots(1, count, squeeze=False, subplot_kw={"projection": "polar"}).flat)


def draw_sky(panel: Any, cells: np.ndarray, title: str, **colours: Any) -> None:
    """Draw cells laid out as by `sky_mean`, north up and zenith in the middle. `colours` go to `pcolormesh`."""
    top = np.nanquantile(cells, 0.98) if np.isfinite(cells).any() else 0
    colours = {"cmap": "viridis", "vmin": 0, "vmax": top if top > 0 else 1} | colours
    turn, zenith_angle = np.linspace(0, 2 * np.pi, cells.shape[1] + 1), np.linspace(90, 0, len(cells) + 1)
    mesh = panel.pcolormesh(turn, zenith_angle, cells, **colours)
    panel.set(theta_direction=-1, theta_offset=np.pi / 2, rlim=(0, 90), rlabel_position=0)
    panel.set_xticks(np.arange(4) * np.pi / 2, list("NESW"))
    halo = [withStroke(linewidth=2, foreground="white")]  # the cells behind may be dark
    panel.set_yticks([30, 60], ["60°", "30°"], fontsize=8, color=figures.INK, path_effects=halo)
    panel.grid(color=figures.GREY, alpha=0.5, linewidth=0.6)
    panel.spines["polar"].set_color(figures.GREY)
    panel.set_title(title, fontsize=10.5)
    panel.figure.colorbar(mesh, ax=panel, shrink=0.75, extend="max" if (cells > colours["vmax"]).any() else "neither")


def plot_sky(
    azimuth_deg: ArrayLike, elevation_deg: ArrayLike, values: Mapping[str, ArrayLike], *, step_deg: int = 5
) -> Figure:
    """A map of the sky with the RMS of each of `values`, titled by its key."""
    figure, grid = sky_panels(len(values))
    for panel, (title, value) in zip(grid, values.items(), strict=True):
        draw_sky(panel, sky_rms(azimuth_deg, elevation_deg, value, step_deg), title)
    return figure
