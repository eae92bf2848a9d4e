"""The page of a track: where it went, its errors and bounds, and which signals were distrusted."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter, StrMethodFormatter

from gnssjax.gnss.frames import east_north_m
from gnssjax.io.files import PathLike
from gnssjax.positioning.metrics import coverage, gsdc_score_m, summarise, track_errors
from gnssjax.report import figures
from gnssjax.report.page import Section, Table, Verdict, embed, write_page

_BOUND = "bound95_m"
_FAINTEST_TRUST = 0.003
_MOST_LISTED = 10
_WIDE_M = 60.0


def _plain_log(*rulers: Any) -> None:
    for ruler in rulers:
        ruler.set_major_locator(LogLocator(subs=(1, 2, 5)))
        ruler.set_major_formatter(StrMethodFormatter("{x:g}"))
        ruler.set_minor_formatter(NullFormatter())


def plot_track(track: pd.DataFrame, truth: pd.DataFrame | None = None) -> Figure:
    """The track from above, and a close view of where its error, or else its bound, is largest."""
    figure, grid = figures.panels(1, 2, 4.8)
    origin_deg = track["lat_deg"].iloc[0], track["lon_deg"].iloc[0]
    found = east_north_m(track["lat_deg"], track["lon_deg"], origin_deg)
    worst, reach_m, title = len(track) // 2, 40.0, "Half way"
    if truth is not None:
        errors = track_errors(track, truth)
        peak = errors.loc[errors["horizontal_m"].idxmax()]
        worst = int(np.abs(track["gps_time_s"].to_numpy() - peak["gps_time_s"]).argmin())
        reach_m, title = 3 * peak["horizontal_m"], "Around the largest error"
        spanned = truth[truth["gps_time_s"].isin(errors["gps_time_s"])]
        true = east_north_m(spanned["lat_deg"], spanned["lon_deg"], origin_deg)
    elif _BOUND in track:
        worst, title = int(track[_BOUND].to_numpy().argmax()), "Around the widest bound"
    for panel, heading, dot in zip(grid.flat, ("The whole track", title), ("", "."), strict=True):
        if truth is not None:
            panel.plot(*true, "o" if dot else "-", color=figures.ORANGE, linewidth=3, markersize=3.5, label="truth")
        panel.plot(*found, dot + "-", color=figures.BLUE, linewidth=1, markersize=4, label="track")
        figures.tidy(panel, title=heading, xlabel="east of the start (m)", ylabel="north of the start (m)")
    whole, close = grid.flat
    east_m, north_m = found[:, worst]
    whole.plot(east_m, north_m, "s", color=figures.INK, fillstyle="none", markersize=11, label="close view")
    whole.set_aspect("equal", adjustable="datalim")
    if _BOUND in track:
        radius_m, turn = track[_BOUND].iloc[worst], np.linspace(0, 2 * np.pi, 90)
        ring = east_m + radius_m * np.sin(turn), north_m + radius_m * np.cos(turn)
        close.fill(*ring, color=figures.LIGHT_BLUE, alpha=0.6, zorder=0, label="95% bound there")
        reach_m = max(reach_m, 2 * radius_m)
    reach_m = max(reach_m, 1)
    close.set(xlim=(east_m - reach_m, east_m + reach_m), ylim=(north_m - reach_m, north_m + reach_m), aspect="equal")
    for panel in grid.flat:
        panel.legend(fontsize=9, loc="upper right")
    return figure


def plot_errors_over_time(track: pd.DataFrame, errors: pd.DataFrame | None = None) -> Figure:
    """The bound, and the horizontal errors from `track_errors`."""
    figure = figures.new_figure(3.2)
    panel, start_s = figure.subplots(), track["gps_time_s"].iloc[0]
    if _BOUND in track:
        panel.plot((track["gps_time_s"] - start_s) / 60, track[_BOUND], color=figures.BLUE, label="95% bound")
    if errors is not None:
        minutes = (errors["gps_time_s"] - start_s) / 60
        panel.plot(minutes, errors["horizontal_m"], ".", color=figures.ORANGE, markersize=2.5, label="horizontal error")
    if panel.get_ylim()[1] > _WIDE_M:  # as in an outage
        panel.set_yscale("log")
        _plain_log(panel.yaxis)
    bottom_m = 0.5 if panel.get_yscale() == "log" else 0
    figures.tidy(panel, xlabel="minutes since the start", ylabel="metres", ylim=(bottom_m, None))
    figure.legend(fontsize=9, ncols=2, loc="outside upper right", frameon=False, markerscale=3)
    return figure


def plot_error_distribution(errors: pd.DataFrame) -> Figure:
    """The CDF of the horizontal errors and, if there are bounds, a Stanford diagram of bound against error."""
    figure, grid = figures.panels(1, 1 + (_BOUND in errors), 4.2)
    error_m, cdf = errors["horizontal_m"].to_numpy(), grid[0, 0]
    cdf.plot(np.sort(error_m), np.linspace(0, 100, len(error_m)), color=figures.BLUE)
    for percent, value_m in zip((50, 95), np.percentile(error_m, [50, 95]), strict=True):
        cdf.plot(value_m, percent, "o", color=figures.ORANGE)
        cdf.annotate(f"{percent}%: {value_m:.2f} m", (value_m, percent), (8, -12), textcoords="offset points")
    figures.tidy(
        cdf, title="Cumulative distribution", xlabel="horizontal error (m)", ylabel="epochs (%)", xlim=(0, None)
    )
    if _BOUND in errors:
        panel, top_m = grid[0, 1], 1.3 * max(error_m.max(), errors[_BOUND].max())
        edges = np.geomspace(least_m := errors[_BOUND].min() / 10, top_m, 60)
        count = np.histogram2d(errors[_BOUND], np.maximum(error_m, least_m), (edges, edges))[0]
        panel.fill_between(edges, least_m, edges, color=figures.ORANGE, alpha=0.12, linewidth=0)
        mesh = panel.pcolormesh(edges, edges, np.ma.masked_equal(count, 0), norm=LogNorm(1, max(count.max(), 10)))
        panel.plot(edges, edges, color=figures.INK, linewidth=0.8)
        panel.text(0.97, 0.04, f"error over bound: {1 - coverage(errors):.1%}", ha="right", transform=panel.transAxes)
        figures.tidy(panel, title="Stanford diagram", xlabel="horizontal error (m)", ylabel="95% bound (m)")
        panel.set(xscale="log", yscale="log", xlim=(least_m, top_m), ylim=(least_m, top_m))
        _plain_log(panel.xaxis, panel.yaxis)
        figure.colorbar(mesh, ax=panel, label="epochs", format="{x:g}")
    return figure


def plot_trust(weights: pd.DataFrame) -> Figure:
    """Each satellite's path across the sky, and over time, coloured by the trust in its most trusted signal."""
    time_s = weights["gps_time_s"]
    span = ((time_s - time_s.min()) * 299.99 // max(time_s.max() - time_s.min(), 1)).astype(int).rename("span")
    signals = weights.groupby(["satellite", "signal", span], observed=True)
    cells = signals.agg({"trust": "mean", "azimuth_deg": "first", "elevation_deg": "first"})
    cells = cells.groupby(["satellite", "span"], observed=True).max()
    trust = cells["trust"].unstack().reindex(columns=range(span.max() + 1)).dropna(axis=1, how="all")
    figure = figures.new_figure(max(4.8, 0.12 * len(trust) + 1))
    sky, history = figure.add_subplot(1, 2, 1, projection="polar"), figure.add_subplot(1, 2, 2)
    colours: dict[str, Any] = {"cmap": "viridis", "norm": LogNorm(_FAINTEST_TRUST, 1, clip=True)}
    typical = cells["trust"].groupby("satellite", observed=True).transform(lambda x: x.rolling(30, 1, True).mean())
    turn, zenith_deg = np.radians(cells["azimuth_deg"]), 90 - cells["elevation_deg"]
    sky.scatter(turn, zenith_deg, 30, typical.clip(lower=_FAINTEST_TRUST), linewidths=0, **colours)
    for satellite, last in cells.groupby("satellite", observed=True).last().iterrows():
        place = np.radians(last["azimuth_deg"]), 90 - last["elevation_deg"]
        sky.annotate(figures.literal(str(satellite)), place, (4, 3), textcoords="offset points", fontsize=7)
    sky.set(theta_direction=-1, theta_offset=np.pi / 2, rlim=(0, 90), rlabel_position=0)  # type: ignore[call-arg]
    sky.set_xticks(np.arange(4) * np.pi / 2, list("NESW"))
    sky.set_yticks([30, 60], ["60°", "30°"], fontsize=8, color=figures.GREY)
    minutes = np.r_[trust.columns, trust.columns[-1] + 1] * max(time_s.max() - time_s.min(), 1) / 300 / 60
    mesh = history.pcolormesh(minutes, np.arange(len(trust) + 1), trust.clip(lower=_FAINTEST_TRUST), **colours)
    history.set_yticks(np.arange(len(trust)) + 0.5, [figures.literal(str(name)) for name in trust.index])
    figures.tidy(history, xlabel="minutes since the start", ylim=(len(trust), 0)).tick_params(axis="y", labelsize=7)
    figure.colorbar(mesh, ax=history, label="trust (dark: distrusted)", format="{x:g}")
    return figure


def _least_trusted(weights: pd.DataFrame) -> Table:
    means = dict.fromkeys(("trust", "bias_m", "elevation_deg"), "mean")
    signals = weights.groupby(["satellite", "signal"], observed=True).agg(means | {"gps_time_s": "size"})
    rows = [
        {
            "Signal": " ".join(name),
            "Epochs": f"{row.gps_time_s:,.0f}",
            "Elevation": f"{row.elevation_deg:.0f}°",
            "Trust": f"{row.trust:.3f}",
            "Bias removed": f"{row.bias_m:.1f} m",
        }
        for name, row in signals.nsmallest(_MOST_LISTED, "trust").iterrows()
    ]
    return Table(rows, "The least trusted signals, by their means.")


def _verdict(track: pd.DataFrame, errors: pd.DataFrame | None) -> Verdict:
    points = []
    if _BOUND in track:
        points.append(
            f"The 95% bound is {track[_BOUND].median():.1f} m at the median and {track[_BOUND].max():.1f} m at most."
        )
    if scarce := int((track["signals"] < 4).sum()) if "signals" in track else 0:
        points.append(f"{scarce:,} epochs have under four signals, and rest on the motion model.")
    points += [f"Left out {n:,} rows: {reason}." for reason, n in track.attrs.get("left_out", {}).items() if n]
    if errors is None:
        return Verdict("fair", "There is no truth to check this track against", points)
    p50_m, p95_m = np.percentile(errors["horizontal_m"], [50, 95])
    score = f"Half of the errors are under {p50_m:.2f} m and 95% under {p95_m:.2f} m"
    score += f": GSDC score {gsdc_score_m(errors):.2f} m."
    if _BOUND not in errors:
        return Verdict("fair", "This method gives no error bound", [score, *points])
    covered = coverage(errors)
    headline = f"The 95% bound holds at {covered:.1%} of the epochs with truth"
    return Verdict("good" if covered >= 0.9 else "fair" if covered >= 0.8 else "poor", headline, [score, *points])


def track_page(
    track: pd.DataFrame,
    path: PathLike,
    *,
    weights: pd.DataFrame | None = None,
    truth: pd.DataFrame | None = None,
    name: str = "",
) -> None:
    """Write the HTML page of a track, with whatever its bounds, its `weights` and the `truth` allow."""
    errors = None if truth is None else track_errors(track, truth)
    sections = [Section("Track", [embed(plot_track(track, truth), "The track from above")])]
    blocks: list = []
    if errors is not None or _BOUND in track:
        blocks.append(embed(plot_errors_over_time(track, errors), "Error and bound over time"))
    if errors is not None:
        caption = "In the shaded half of the Stanford diagram the bound fails; one epoch in twenty should be there."
        blocks.append(embed(plot_error_distribution(errors), "Distribution of errors", caption * (_BOUND in errors)))
        rows = [
            {"Absolute error": figures.words(str(axis))} | {key.capitalize(): f"{m:.2f} m" for key, m in row.items()}
            for axis, row in summarise(errors).iterrows()
        ]
        blocks.append(Table(rows))
    if blocks:
        sections.append(Section("Errors" if errors is not None else "Bound", blocks))
    if weights is not None:
        caption = "Trust is a pseudorange's weight over the largest at its epoch. A satellite shows its best signal."
        sections.append(Section("Signals", [embed(plot_trust(weights), "Trust", caption), _least_trusted(weights)]))
    minutes = (track["gps_time_s"].iloc[-1] - track["gps_time_s"].iloc[0]) / 60
    subtitle = " · ".join(filter(None, [name, f"{len(track):,} epochs in {minutes:,.1f} minutes"]))
    write_page(path, "Track", subtitle, _verdict(track, errors), sections)
