"""The page of a site survey."""

from collections.abc import Sequence

import numpy as np
from matplotlib.figure import Figure

from gnssjax.autoencoder.assessment import DEGRADED_RMS_M, HIGH_DEG, Assessment
from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.autoencoder.samples import EQ_CN0, profile_of
from gnssjax.gnss.rows import describe_span
from gnssjax.gnss.signals import SYSTEM_NAMES
from gnssjax.io.files import PathLike
from gnssjax.report import figures
from gnssjax.report.figures import signal_name
from gnssjax.report.latent import plot_decoder, plot_latent
from gnssjax.report.page import Flagged, Image, Section, Table, embed, write_page
from gnssjax.report.sky import draw_sky, sky_mean, sky_panels, sky_rms
from gnssjax.report.survey_verdict import compass, overall_verdict, site_verdict

Blocks = list[str | Image | Table | Section]


def _cell(value: float, form: str = ".2f", flagged: bool = False) -> str | Flagged:
    text = format(value, form) if np.isfinite(value) else "–"
    return Flagged(text) if flagged else text


def _multipath(site: Assessment) -> Blocks:
    rows, order = [], list(SYSTEM_NAMES)
    for signal in sorted(site.multipath.index, key=lambda name: (order.index(name[0]), name)):
        own = site.multipath.loc[signal]
        row = {"Signal": signal_name(signal), "Rows": _cell(own["rows"], ",.0f")}
        row["Error (m): RMS"] = _cell(own["rms_m"], flagged=own["rms_m"] > DEGRADED_RMS_M)
        row["Error (m): 95%"] = _cell(own["p95_m"])
        if site.sky is not None:
            row[f"RMS by elevation (m): <{HIGH_DEG}°"] = _cell(own["low_rms_m"])
            row[f"RMS by elevation (m): ≥{HIGH_DEG}°"] = _cell(own["high_rms_m"])
        rows.append(row | {"Median C/N₀ (dB-Hz)": _cell(own["cn0_dbhz"], ".1f")})
    caption = (
        "Code minus carrier, less each arc's mean: the multipath and noise in the pseudorange, with no elevation mask. "
        "A receiver that smooths its code shows less than its site has."
    )
    if left_out := site.errors.attrs.get("left_out"):
        caption += " Left out: " + "; ".join(f"{count:,} rows, {why}" for why, count in left_out.items()) + "."
    return [Table(rows, caption)]


def _sky(site: Assessment) -> Blocks:
    if site.sky is None:
        return ["There is no sky map, because no orbit file covers this log. Add that day's navigation or SP3 file."]
    direction = site.sky["azimuth_deg"], site.sky["elevation_deg"]
    maps = {  # with the least top of each scale, so that a quiet sky looks quiet
        "Multipath, RMS (m)": (sky_rms(*direction, site.sky["error_m"]), DEGRADED_RMS_M),
        "Times the usual at that elevation": (sky_rms(*direction, site.sky["excess"]), 3),
        "Signal lost (dB)": (sky_mean(*direction, -site.sky["fade_db"]), 10),
    }
    figure, panels = sky_panels(len(maps))
    for panel, (title, (cells, least_top)) in zip(panels, maps.items(), strict=True):
        draw_sky(panel, cells, title, vmax=max(least_top, np.quantile(np.append(cells[np.isfinite(cells)], 0), 0.98)))
    caption = (
        "Where the satellites stood, with the zenith in the middle; all signals together. Multipath always grows "
        "towards the horizon, so the middle map compares each direction with the quieter ones at its elevation. A "
        "patch that is bright there and on the right lies behind an obstacle. One that is bright mainly in the middle "
        "is reflected, often by a wall on the opposite side. White means no data."
    )
    return [embed(figure, "Sky map", caption)]


def _latent(site: Assessment, model: AutoEncoder) -> Blocks:
    samples = site.samples.assign(reconstruction_error=model.error(site.samples))
    second = "elevation_deg" if "elevation_deg" in samples and samples["elevation_deg"].notna().any() else "cn0_1_dbhz"
    pair = tuple(samples.attrs["observables"])
    profile = profile_of(samples)
    alike = "the same" if profile == EQ_CN0 else "different"
    text = (
        f"The model reduces each satellite's C/N₀ and multipath on {' and '.join(map(signal_name, pair))} to a point "
        f"on a plane, and rebuilds them from it. The two have {alike} "
        f"C/N₀ here ({profile})."
    )
    if model.observables and pair not in model.observables:
        text += " The model was not trained on this pair of signals, which alone can make the site novel."
    caption = (
        "Grey points are the training stations. Points outside them, or with a large reconstruction error, are of a "
        "kind that the model has seldom seen."
    )
    return [text, embed(plot_latent(model, samples, [second, "reconstruction_error"]), "Latent map", caption)]


def plot_novelty(sites: Sequence[Assessment], model: AutoEncoder) -> Figure:
    """Each site's reconstruction error, beside those of the calibration and the limit that they set."""
    familiar, limit = model.calibration.group_errors, sites[0].novelty.limit
    figure = figures.new_figure(1.3 + 0.3 * len(sites))
    panel = figure.subplots()
    panel.scatter(familiar, np.zeros(len(familiar)), color=figures.GREY, alpha=0.6, linewidths=0)
    colours = [figures.ORANGE if site.novelty.novel else figures.BLUE for site in sites]
    panel.scatter([site.novelty.error for site in sites], np.arange(len(sites)) + 1, s=70, color=colours, zorder=3)
    panel.axvline(limit, color=figures.ORANGE, linestyle="--", linewidth=1)
    panel.annotate(" novel →", (limit, -0.55), color=figures.ORANGE, va="center", fontsize=9)
    names = [f"left-out {model.calibrated_on}", *(figures.literal(site.name) for site in sites)]
    panel.set_yticks(range(len(names)), names)
    panel.grid(axis="y", color=figures.PALE)
    panel.set_axisbelow(True)
    right = 1.2 * max(limit, familiar.max(), *(site.novelty.error for site in sites))
    label = "mean reconstruction error (standard deviations)"
    figures.tidy(panel, xlim=(0, right), ylim=(len(sites) + 0.6, -0.9), xlabel=label)
    return figure


def _novelty(sites: Sequence[Assessment], model: AutoEncoder) -> Blocks:
    caption = (
        f"Grey points are familiar {model.calibrated_on}, each scored by a model that had not seen it. One more of "
        "their kind would pass the dashed line about once in a hundred times. Novel means different, not bad."
    )
    about: Blocks = [f"Trained on {', '.join(model.stations)}."]
    if model.recipe.latent == 2:
        about.append(embed(plot_decoder(model), "Decoder", "What each point stands for. Dots are training samples."))
    return [embed(plot_novelty(sites, model), "Novelty", caption), Section("About the model", about)]


def _comparison(sites: Sequence[Assessment]) -> Table:
    rows = [
        {
            "Site": site.name,
            "GPS time": describe_span(site.errors["gps_time_s"]),
            "Multipath: signal": signal_name(site.judged_on),
            "Multipath: RMS (m)": _cell(site.rms_m, flagged=site.degraded or site.noisy),
            "Multipath: direction": Flagged(compass(site.troubles[0].azimuth_deg)) if site.serious_troubles else "–",
            "Novelty: error": _cell(site.novelty.error, flagged=site.novelty.novel),
            "Novelty: p": "<0.001" if site.novelty.p_value < 0.001 else _cell(site.novelty.p_value, ".3f"),
            "Novelty: unusual samples": _cell(site.novelty.unusual_share, ".1%"),
        }
        for site in sites
    ]
    return Table(rows, "At a familiar site about 1% of samples are unusual.")


def survey_page(sites: Sequence[Assessment], model: AutoEncoder, path: PathLike) -> None:
    """Write one HTML file with the verdict, multipath, sky map, latent map and novelty of each site."""
    parts = [
        [
            Section("Where it comes from", _sky(site)),
            Section("Multipath by signal", _multipath(site)),
            *([Section("Latent map", _latent(site, model))] if model.recipe.latent == 2 else []),
        ]
        for site in sites
    ]
    if len(sites) == 1:
        title, subtitle = f"Site survey: {sites[0].name}", f"{describe_span(sites[0].errors['gps_time_s'])} GPS time"
        sections = [*parts[0], Section("Novelty", _novelty(sites, model))]
    else:
        title, subtitle = "Site survey", ", ".join(site.name for site in sites)
        sections = [Section("All sites", [_comparison(sites), *_novelty(sites, model)])]
        for site, (sky, *folded) in zip(sites, parts, strict=True):
            verdict = site_verdict(site)
            sections.append(Section(site.name, [" ".join([verdict.headline, *verdict.points]), *sky.blocks, *folded]))
    write_page(path, title, subtitle, overall_verdict(sites), sections)
