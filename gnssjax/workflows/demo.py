"""The demonstration, which needs no data: it simulates logs, writes them as RINEX, and treats them as a user's."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from gnssjax.autoencoder import load_pretrained
from gnssjax.exceptions import InputError
from gnssjax.io import write_track
from gnssjax.io.files import PathLike, atomic_path, make_folder
from gnssjax.regression import fit
from gnssjax.report import plot_surfaces
from gnssjax.report.demo import ORIGIN, Results, demo_page
from gnssjax.simulate import (
    simulate_drive,
    simulate_site,
    study_accuracy,
    study_truth,
    synthetic_study,
    write_recording,
)
from gnssjax.workflows.errors import error_table
from gnssjax.workflows.position import find_solution, find_track
from gnssjax.workflows.survey import survey_sites

_WRITTEN = ("demo.html", "track.csv", "phone.model", "study.model", "surfaces.png")
_WALL = (-30, 8, 30, 8, 10)  # 10 m high, 8 m north of the antenna
_SITES = {"Field": (), "Wall": (_WALL,), "Alley": (_WALL, (-30, -12, 30, -12, 14))}


class Demo(NamedTuple):
    """The page to open, and its findings in a sentence each."""

    page: Path
    findings: list[str]


def run_demo(folder: PathLike, *, progress: Callable[[str], None] = lambda task: None) -> Demo:
    """Run the three methods on a simulated drive and sites, and fit the synthetic study. All files go in `folder`."""
    folder = make_folder(folder)
    logs = folder / "simulated"
    if not (logs / "drive.obs").exists() and (taken := [name for name in _WRITTEN if (folder / name).exists()]):
        raise InputError(f"{folder / taken[0]}: is not from a demonstration, and would be lost. Choose another folder.")

    progress("Simulating a drive through a city")
    drive = simulate_drive(seed=0, city="urban", receiver="phone", duration_s=900, origin=ORIGIN)
    *files, truth = write_recording(drive, logs, "drive")
    progress("Positioning")
    track, weights = find_solution(files)
    tracks = {"least squares": find_track(files, "wls"), "gnssjax": track}
    write_track(track, folder / "track.csv")

    progress("Fitting the phone's errors")
    errors = error_table(files, truth, signals=["G1C"])
    model = fit(errors, family="skew_t", key=0)  # reflections only lengthen a range
    model.save(folder / "phone.model")

    sites = []
    for name, walls in _SITES.items():
        progress(f"Surveying the site {name}")
        site = simulate_site(seed=0, walls=walls, duration_s=24 * 3600, interval_s=60)
        sites += survey_sites(write_recording(site, logs, name)[:2])

    progress("Fitting the synthetic study")
    table = synthetic_study(seed=0)
    study = fit(table, key=0)
    study.save(folder / "study.model")
    accuracy = study_accuracy(table, study.predict(table))

    progress("Drawing the page")
    surfaces = plot_surfaces(study, table, truth=study_truth)
    with atomic_path(folder / "surfaces.png") as scratch:
        surfaces.savefig(scratch, dpi=110)
    results = Results(drive, tracks, weights, errors, model, sites, load_pretrained(), surfaces, accuracy)
    return Demo(folder / "demo.html", demo_page(results, folder / "demo.html"))
