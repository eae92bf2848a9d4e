"""Figures of the auto-encoder (Barbero et al., 2026, figures 2 to 5), and of its decoder."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter

from gnssjax.autoencoder.contexts import values_of
from gnssjax.autoencoder.generalisation import Generalisation
from gnssjax.autoencoder.latent import Alignment
from gnssjax.autoencoder.model import AutoEncoder, Codec
from gnssjax.autoencoder.samples import DIF_CN0, EQ_CN0
from gnssjax.exceptions import InputError
from gnssjax.report import figures

_MOST_POINTS, _GRID = 6000, 80
_LABELS = {
    **{f"cn0_{n}_dbhz": f"C/N₀, signal {n} (dB-Hz)" for n in (1, 2)},
    **{f"cmc_{n}_m": f"code minus carrier, signal {n} (m)" for n in (1, 2)},
    **{f"detrended_cn0_{n}_dbhz": f"detrended C/N₀, signal {n} (dB)" for n in (1, 2)},
}


def _label(column: str) -> str:
    return _LABELS.get(column) or figures.label(column)


def _thinned(table: pd.DataFrame) -> pd.DataFrame:
    """At most `_MOST_POINTS` rows, always the same, and shuffled so that no part of the table covers another."""
    return table.sample(min(len(table), _MOST_POINTS), random_state=0).reset_index(drop=True)


def _plane(model: Codec, table: pd.DataFrame | np.ndarray, alignment: Alignment | None = None) -> np.ndarray:
    """A table's latent points, or an array that holds such points already."""
    latent = model.encode(table) if isinstance(table, pd.DataFrame) else pd.DataFrame(table)
    if latent.shape[1] != 2:
        raise InputError(f"The model has {latent.shape[1]} latent coordinates. Only two can be drawn.")
    if latent.isna().all(axis=None):
        raise InputError(f"No row has all of {', '.join(model.features)}. Give a table with some that do.")
    return (latent if alignment is None else alignment.apply(latent)).to_numpy()


def _limits(latent: np.ndarray) -> np.ndarray:
    """[axis, low and high], leaving out the farthest few points."""
    low, high = np.nanquantile(latent, [0.003, 0.997], axis=0)
    margin = 0.05 * (high - low) + 1e-6
    return np.column_stack([low - margin, high + margin])


def _grid(count: int) -> tuple[Figure, Sequence[Axes]]:
    columns = 2 if count == 4 else min(count, 3)
    figure, grid = figures.panels(-(-count // columns), columns, 3.7)
    for spare in grid.flat[count:]:
        spare.remove()
    return figure, list(grid.flat[:count])


def _frame(panel: Axes, limits: np.ndarray, title: str) -> None:
    figures.tidy(panel, title=title, xlim=limits[0], ylim=limits[1], xlabel="latent 1", ylabel="latent 2")


def plot_latent(
    model: Codec,
    tables: pd.DataFrame | Mapping[str, pd.DataFrame],
    colour: str | Sequence[str] | None = None,
    *,
    alignment: Alignment | None = None,
) -> Figure:
    """A panel of latent points for each table and each column in `colour`, all on the same axes and colour scales.

    An auto-encoder's training samples lie behind them in grey. With `alignment`, the axes are the other model's.
    """
    named = {"": tables} if isinstance(tables, pd.DataFrame) else tables
    named = {name: _thinned(table) for name, table in named.items()}
    latents = {name: _plane(model, table, alignment) for name, table in named.items()}
    behind = _plane(model, model.reference, alignment) if isinstance(model, AutoEncoder) else np.empty((0, 2))
    limits = _limits(np.vstack([behind, *latents.values()]))
    columns = [colour] if isinstance(colour, str) else list(colour or [""])
    figure, panels = _grid(len(columns) * len(named))
    for panel, (column, name) in zip(panels, [(c, n) for c in columns for n in named], strict=True):
        panel.scatter(behind[:, 0], behind[:, 1], s=14, color="#d3d8de", linewidths=0)
        title = figures.literal(name)
        if not column:
            panel.scatter(latents[name][:, 0], latents[name][:, 1], s=3, color=figures.BLUE, alpha=0.5, linewidths=0)
        else:
            _colour(panel, latents[name], named[name], column, pd.concat(named.values()))
            title = ": ".join(filter(None, [title, _label(column)]))
        _frame(panel, limits, title)
    return figure


def _colour(panel: Axes, latent: np.ndarray, table: pd.DataFrame, column: str, pooled: pd.DataFrame) -> None:
    if column in table and not pd.api.types.is_numeric_dtype(table[column]):
        names = pd.Index(pooled[column].dropna().astype(str).unique()).sort_values()
        codes, cmap = names.get_indexer(table[column].astype(str)), "tab10" if len(names) <= 10 else "turbo"
        top = 9.5 if len(names) <= 10 else len(names) - 0.5
        points = panel.scatter(
            latent[:, 0], latent[:, 1], s=3, c=np.where(codes < 0, np.nan, codes), cmap=cmap, vmin=-0.5, vmax=top
        )
        bar = panel.figure.colorbar(points, ax=panel, boundaries=np.arange(len(names) + 1) - 0.5)
        step = len(names) // 20 + 1
        bar.set_ticks(range(0, len(names), step), labels=list(map(figures.literal, names[::step])))
        return
    values, every = values_of(table, [column])[:, 0], values_of(pooled, [column])
    if np.isnan(every).all():
        raise InputError(f"Column {column!r} is empty. Colour by another.")
    low, high = np.nanquantile(every, [0.01, 0.99])
    signed = low < 0 < high
    low, high = (-max(-low, high), max(-low, high)) if signed else (low, high)
    cmap = "Spectral_r" if signed else "viridis"
    points = panel.scatter(latent[:, 0], latent[:, 1], s=4, c=values, cmap=cmap, vmin=low, vmax=high, linewidths=0)
    panel.figure.colorbar(points, ax=panel)


def plot_decoder(model: AutoEncoder, table: pd.DataFrame | None = None) -> Figure:
    """What each point of the latent plane stands for, in each feature's units. Dots are `table`, or training rows."""
    latent = _plane(model, model.reference if table is None else _thinned(table))
    limits = _limits(latent)
    x, y = np.meshgrid(*(np.linspace(low, high, _GRID) for low, high in limits))
    decoded = model.decode(np.column_stack([x.ravel(), y.ravel()]))
    figure, panels = _grid(len(model.features))
    for panel, name in zip(panels, model.features, strict=True):
        values = decoded[name].to_numpy().reshape(x.shape)
        top = np.abs(values).max() if values.min() < 0 < values.max() else None
        scale = {"cmap": "RdBu_r", "vmin": -top, "vmax": top} if top else {"cmap": "viridis"}
        figure.colorbar(panel.contourf(x, y, values, 14, **scale), ax=panel)
        panel.scatter(latent[:, 0], latent[:, 1], s=1.5, color=figures.INK, alpha=0.25, linewidths=0)
        _frame(panel, limits, _label(name))
    return figure


def plot_generalisation(study: Generalisation) -> Figure:
    """The mean absolute error of each model (rows, by category) on each station. Dots mark training stations."""
    errors = study.errors
    profiles = errors.groupby("station")["profile"].first()
    profiles = profiles.sort_values(key=lambda each: each.map({EQ_CN0: 0, DIF_CN0: 1}), kind="stable")
    mae, trained = (
        errors.pivot(index="model", columns="station", values=v)[profiles.index] for v in ("mae", "trained")
    )
    figure = figures.new_figure(2.0 + 0.12 * len(mae))
    panel = figure.subplots()
    mesh = panel.pcolormesh(mae.to_numpy(), cmap="viridis", norm=LogNorm())
    row, column = np.nonzero(trained.to_numpy())
    panel.scatter(column + 0.5, row + 0.5, s=9, color="white")
    panel.set_xticks(np.arange(len(profiles)) + 0.5, list(map(figures.literal, profiles.index)))
    above = panel.secondary_xaxis("top")
    categories = errors.groupby("model")["category"].first()
    for labels, ruler, line in ((categories, panel.yaxis, panel.axhline), (profiles, above.xaxis, panel.axvline)):
        sizes = labels.groupby(labels, sort=False).size()
        ruler.set_ticks(sizes.cumsum() - sizes / 2, list(sizes.index))
        for edge in sizes.cumsum().iloc[:-1]:
            line(edge, color="white", linewidth=2)
    figures.tidy(panel, ylim=(len(mae), 0))
    bar = figure.colorbar(mesh, ax=panel, label="mean absolute error (standard deviations)", format="{x:g}")
    bar.set_ticks([t for t in (0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5) if mae.min(axis=None) <= t <= mae.max(axis=None)])
    bar.ax.yaxis.set_minor_formatter(NullFormatter())
    return figure
