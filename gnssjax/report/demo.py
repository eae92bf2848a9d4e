"""The page of `gnssjax demo`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from gnssjax.autoencoder.assessment import Assessment
from gnssjax.autoencoder.model import AutoEncoder
from gnssjax.gnss.frames import east_north_m
from gnssjax.io.files import PathLike
from gnssjax.positioning.metrics import gsdc_score_m, track_errors
from gnssjax.regression.model import ErrorModel
from gnssjax.report import figures
from gnssjax.report.figures import BLUE, INK, LIGHT_BLUE, ORANGE, tidy
from gnssjax.report.latent import plot_latent
from gnssjax.report.page import Command, Section, Table, Verdict, embed, write_page
from gnssjax.report.sky import draw_sky, sky_panels, sky_rms
from gnssjax.report.surfaces import plot_surfaces
from gnssjax.report.survey_verdict import site_verdict
from gnssjax.report.track import plot_errors_over_time, plot_trust
from gnssjax.simulate.recording import Recording

_CLOSE_UP_M = 130
_DRIVE = "simulated/drive.obs simulated/drive.nav --truth simulated/drive_truth.csv"
ORIGIN = (37.4, -122.1, 10.0)
"""The latitude, longitude and height that the drive's walls are measured from."""


class Results(NamedTuple):
    """What the demonstration found. `tracks` are a baseline's and then the default method's."""

    drive: Recording
    tracks: Mapping[str, pd.DataFrame]
    weights: pd.DataFrame
    errors: pd.DataFrame
    model: ErrorModel
    sites: Sequence[Assessment]
    autoencoder: AutoEncoder
    study_surfaces: Figure
    study_accuracy: pd.DataFrame


def _draw_errors(panel: Axes, model: ErrorModel, errors: pd.DataFrame) -> None:
    """The errors, under the quantiles of the model's draws for the rows of each few dB-Hz."""
    errors = errors[model.predict(errors)["supported"]]
    draws = pd.DataFrame(model.sample(errors, key=0, draws=200).T).set_index(errors["cn0_dbhz"] // 2 * 2 + 1)
    bands = draws.stack().groupby(level=0).quantile(np.array([0.05, 0.25, 0.75, 0.95])).unstack()
    panel.fill_between(bands.index, bands[0.05], bands[0.95], color=LIGHT_BLUE, linewidth=0, label="model, 90%")
    panel.fill_between(bands.index, bands[0.25], bands[0.75], color=BLUE, alpha=0.6, linewidth=0, label="model, 50%")
    panel.scatter(errors["cn0_dbhz"], errors["error_m"], s=2, color=INK, alpha=0.35, linewidths=0)
    limits = {
        "xlim": errors["cn0_dbhz"].quantile([0.01, 0.995]),
        "ylim": 1.3 * errors["error_m"].quantile([0.002, 0.99]),
    }
    tidy(panel, xlabel=figures.label("cn0_dbhz"), ylabel="pseudorange error (m)", **limits)
    panel.legend(frameon=False, fontsize=9)


def _draw_site(panel: Axes, site: Assessment, title: str) -> None:
    cells = sky_rms(site.errors["azimuth_deg"], site.errors["elevation_deg"], site.errors["error_m"], 10)
    draw_sky(panel, cells, title, vmax=1.2)


def _draw_streets(panel: Axes, drive: Recording, tracks: Mapping[str, pd.DataFrame]) -> None:
    """The tracks among the walls, around the stretch that winds most."""
    true_m, baseline_m, best_m = (
        east_north_m(track["lat_deg"], track["lon_deg"], ORIGIN[:2]) for track in (drive.truth, *tracks.values())
    )
    baseline, best = tracks
    panel.add_collection(LineCollection(list(drive.walls[:, :4].reshape(-1, 2, 2)), colors="#c3cad3", linewidths=1.5))
    panel.plot(*baseline_m, ".-", color=ORANGE, markersize=4, linewidth=0.5, label=baseline)
    panel.plot(*best_m, color=BLUE, linewidth=2.5, label=best)
    panel.plot(*true_m, color=INK, linewidth=0.8, linestyle="--", label="truth")
    near = np.abs(true_m[:, :, None] - true_m[:, None]).max(axis=0) < 0.8 * _CLOSE_UP_M
    shown_m = true_m[:, near[np.argmax(near @ np.hypot(*np.gradient(true_m, axis=1)))]]
    east_m, north_m = (shown_m.min(axis=1) + shown_m.max(axis=1))[:, None] / 2 + [-_CLOSE_UP_M, _CLOSE_UP_M]
    tidy(panel, xlim=east_m, ylim=north_m, xlabel="east (m)", ylabel="north (m)", aspect="equal")
    panel.legend(fontsize=9, edgecolor="none")


def plot_overview(results: Results) -> Figure:
    """A panel for each method."""
    figure = figures.new_figure(3.6)
    left, middle, right = (figure.add_subplot(1, 3, n, polar=n == 2) for n in (1, 2, 3))
    _draw_errors(left, results.model, results.errors)
    left.set_title("A phone's errors, and their model", fontsize=10.5, pad=20)
    _draw_site(middle, results.sites[1], "Multipath beside a wall (m)")
    _draw_streets(right, results.drive, results.tracks)
    right.set_title("The phone's track through a city", fontsize=10.5, pad=20)
    return figure


def _try(command: str, gives: str) -> Command:
    return Command(f"gnssjax {command}", f"Run it yourself, for {gives}:")


def _error_model(results: Results) -> Section:
    caption = (
        "The parameters of a skewed Student-t, each a smooth function of signal strength (C/N₀) and of window "
        "consistency: how far a range's changes over five epochs disagree with the other signals'."
    )
    return Section(
        "What are this receiver's errors?",
        [
            f"A Bayesian regression was fitted to {len(results.errors):,} GPS L1 errors of a simulated phone in a "
            "city. Errors along an arc are correlated, so a drive of minutes leaves wide intervals.",
            embed(plot_surfaces(results.model, results.errors), "Error model", caption),
            _try(f"fit {_DRIVE} --family skew_t -o phone.model --report phone.html", "every signal, with diagnostics"),
        ],
    )


def _sites(results: Results) -> Section:
    figure, panels = sky_panels(len(results.sites))
    for panel, site in zip(panels, results.sites, strict=True):
        _draw_site(panel, site, site.name)
    verdicts = [site_verdict(site) for site in results.sites]
    latent = plot_latent(results.autoencoder, {site.name: site.samples for site in results.sites}, "elevation_deg")
    caption = (
        "RMS of code minus carrier in metres, by the direction of the satellite; white means no data. A wall hides or "
        "weakens the satellites behind it, and reflects those on the opposite side of the sky."
    )
    return Section(
        "What is this site like?",
        [
            "Three simulated antennas: in a field, with a wall to the north, and in an alley between two walls.",
            embed(figure, "Sky maps", caption),
            embed(latent, "Latent maps", "The auto-encoder's view of each site. Grey points are its training set."),
            *(Section(verdict.headline, verdict.points) for verdict in verdicts),
            _try("survey simulated/Wall.obs simulated/Wall.nav -o wall.html", "the whole survey"),
        ],
    )


def _track(results: Results, errors: Mapping[str, pd.DataFrame]) -> Section:
    rows = [
        {"Track": name}
        | {f"Horizontal error (m): {share}%": f"{np.percentile(own['horizontal_m'], share):.1f}" for share in (50, 95)}
        for name, own in errors.items()
    ]
    return Section(
        "Where was it?",
        [
            "The same drive, by each epoch's own least squares and by the default method. Neither sees the truth.",
            Table(rows),
            embed(plot_errors_over_time(results.tracks["gnssjax"], errors["gnssjax"]), "Error and bound"),
            embed(plot_trust(results.weights), "Trust", "A graph network decides how far to trust each signal."),
            _try(f"position {_DRIVE} -o track.csv --report track.html", "the whole report"),
        ],
    )


def _study(results: Results) -> Section:
    rows = [
        {
            "Parameter": figures.parameter_label(str(name), "error_m"),
            "RMS error": f"{own['rms_error']:.2g}",
            "99% intervals: median width": f"{own['median_width']:.2g}",
            "99% intervals: cover the truth": f"{own['covered_percent']:.1f}%",
        }
        for name, own in results.study_accuracy.iterrows()
    ]
    caption = "The coloured surfaces and dashed lines are the truth, and the pale bands the 99% credible intervals."
    text = "The synthetic study of Dorahy et al. (2026): a million errors drawn from a known distribution."
    return Section("Can the fit be trusted?", [text, embed(results.study_surfaces, "Surfaces", caption), Table(rows)])


def demo_page(results: Results, path: PathLike) -> list[str]:
    """Write the page, and return the findings that open it."""
    errors = {name: track_errors(track, results.drive.truth) for name, track in results.tracks.items()}
    (baseline, baseline_m), (_, best_m) = ((name, gsdc_score_m(own)) for name, own in errors.items())
    scale_m, cn0_dbhz = results.model.predict(results.errors)["scale"], results.errors["cn0_dbhz"]
    findings = [
        f"Error model: the phone's errors have a scale of {scale_m[cn0_dbhz > 40].median():.1f} m above 40 dB-Hz, "
        f"and of {scale_m[cn0_dbhz < 30].median():.1f} m below 30 dB-Hz.",
        "Site survey: " + " ".join(site_verdict(site).headline for site in results.sites),
        f"Positioning: the track scores {best_m:.1f} m, where {baseline} scores {baseline_m:.1f} m "
        "(the mean of the 50th and 95th percentile errors).",
        "Synthetic study: the 99% intervals of every parameter cover the truth at "
        f"{results.study_accuracy['covered_percent'].min():.1f}% of the rows or more.",
    ]
    overview = Section("At a glance", [embed(plot_overview(results), "The three methods on simulated data")])
    sections = [overview, _error_model(results), _sites(results), _track(results, errors), _study(results)]
    subtitle = "The logs are RINEX files in simulated/, beside this page. Run the commands below in this page's folder."
    verdict = Verdict("fair", "These data are simulated. Real logs are harder.", findings)
    write_page(path, "gnssjax demonstration", subtitle, verdict, sections)
    return findings
