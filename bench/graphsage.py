"""Tables 6 to 12 of Mohanty and Gao (2024) on our drives. Small networks by default, to take minutes and not hours."""

import argparse
import logging
import sys
import tempfile
from functools import cache
from itertools import product

import jax
import numpy as np
import pandas as pd

from bench.common import data_folder, show
from gnssjax.io.truth import read_truth
from gnssjax.positioning.metrics import gsdc_score_m, track_errors
from gnssjax.positioning.mohanty import Architecture, NetworkModel, fit, make_examples
from gnssjax.positioning.mohanty.model import prepare
from gnssjax.positioning.mohanty.pipeline import initial_weights
from gnssjax.positioning.track import as_track, solve_track
from gnssjax.workflows.drives import list_recordings
from gnssjax.workflows.inputs import read_drive
from gnssjax.workflows.train import choose_validation

MODES = {"forward-only": True, "smoothed": False}
SMALL = {"graphsage": (32, 4), "gin": (32, 2), "attention": (32, 1)}


class Drives:
    """Each recording, read and laid out once."""

    def __init__(self):
        splits = {split: list_recordings(data_folder() / "drives/index.csv", split) for split in ("train", "test")}
        self.train, self.test = ([one.name for one in split] for split in splits.values())
        recordings = splits["train"] + splits["test"]
        self.measured = {one.name: read_drive(one.files) for one in recordings}
        self.truth = {one.name: read_truth(one.truth) for one in recordings}
        self.examples = cache(lambda kind, n: make_examples(Architecture(kind), *self.measured[n], self.truth[n]))
        self.prepared = cache(lambda kind, n, only: prepare(Architecture(kind), *self.measured[n], forward_only=only))

    def fit(self, architecture, names, seed, **options):
        aside = choose_validation(names, [self.measured[name][1]["gps_time_s"].iloc[[0, -1]] for name in names])
        parts = ([e for n in np.array(names)[p] for e in self.examples(architecture.name, n)] for p in (~aside, aside))
        model = fit(architecture, *parts, key=seed, **options)
        print(f"{model}, threshold {architecture.threshold}, seed {seed}: {model.record}", file=sys.stderr, flush=True)
        return model

    def track(self, method, name, forward_only):
        measurements, fixes = self.measured[name]
        if isinstance(method, str):
            return solve_track(measurements, fixes, method, forward_only=forward_only)
        prepared = self.prepared(method.architecture.name, name, forward_only)
        return as_track(method.track(*prepared, forward_only=forward_only), fixes, measurements)

    def score(self, methods, names):
        """Mean absolute errors, a row for each method, seed, mode and drive."""
        rows = []
        for label, seeds in methods.items():
            for (seed, method), mode, name in product(enumerate(seeds), MODES, names):
                errors = track_errors(self.track(method, name, MODES[mode]), self.truth[name])
                means = errors.drop(columns="gps_time_s").abs().mean().to_dict() | {"score_m": gsdc_score_m(errors)}
                rows.append({"mode": mode, "method": label, "seed": seed, "drive": name} | means)
        return pd.DataFrame(rows).sort_values("mode", kind="stable")


def geometric_mean(values):
    return np.exp(np.log(values).mean())


def over_drives(title, scores, column, statistics=("mean", "median", "min", "max")):
    """Statistics over the drives of each drive's error, as in the paper; then their mean over the seeds."""
    each = scores.groupby(["mode", "method", "seed"], sort=False)[column].agg(list(statistics))
    seeds = each.groupby(["mode", "method"], sort=False)
    show(title, seeds.mean().assign(seed_sd=seeds.std().iloc[:, 0].fillna(0)).round(2).reset_index())


def by_drive(title, scores):
    for mode, part in scores.groupby("mode"):
        table = part.pivot_table("horizontal_m", "drive", "method", sort=False)
        table.loc["geometric mean"] = table.apply(geometric_mean)
        show(f"{title}, {mode}", table.round(2).rename_axis(columns=None).reset_index())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--paper-size", action="store_true", help="the paper's sizes and number of passes")
    parser.add_argument("--steps", type=int, help="default: 2000, or 11 passes at the paper's size")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--city", default="hongkong", help="the start of the names of the recordings to leave out")
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    drives = Drives()
    steps = options.steps or (None if options.paper_size else 2000)

    def sized(name, threshold=0.5):
        return Architecture(name, *(() if options.paper_size else SMALL[name]), threshold=threshold)

    def trained(name, names, threshold=0.5):
        return [drives.fit(sized(name, threshold), names, seed, steps=steps) for seed in range(options.seeds)]

    # With its head at zero and the paper's first Q and R, the model is a plain filter of the fixes.
    untrained = NetworkModel(sized("graphsage"), *initial_weights(sized("graphsage"), jax.random.key(0)))
    fixed = {"wls": ["wls"], "kalman": ["kalman"], "untrained": [untrained]}
    learned = {name: trained(name, drives.train) for name in ("attention", "gin", "graphsage")}
    scores = drives.score(fixed | learned, drives.test)
    over_drives("Table 6: east error on the test drives, m", scores, "east_m")
    over_drives("Table 7: north error on the test drives, m", scores, "north_m")
    by_drive("Table 8: mean horizontal error on the test drives, m", scores)
    over_drives("Mean horizontal error over the test drives, m", scores, "horizontal_m", [geometric_mean])
    over_drives("GSDC score over the test drives, m", scores, "score_m", [geometric_mean])

    city = [name for name in drives.train + drives.test if name.startswith(options.city)]
    rest = [name for name in drives.train if name not in city]
    away = drives.score(fixed | {name: trained(name, rest) for name in learned}, city)
    over_drives(f"Table 9: east error in {options.city}, left out of training, m", away, "east_m")
    over_drives(f"Table 10: north error in {options.city}, left out of training, m", away, "north_m")
    over_drives(f"Mean horizontal error in {options.city}, m", away, "horizontal_m", [geometric_mean])

    models = {t: learned["graphsage"] if t == 0.5 else trained("graphsage", drives.train, t) for t in (0.3, 0.5, 0.9)}
    scores = drives.score({f"threshold {t}": seeds for t, seeds in models.items()}, drives.test)
    over_drives("Table 11: east error of graphsage by edge threshold, m", scores, "east_m")
    over_drives("Table 12: north error of graphsage by edge threshold, m", scores, "north_m")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as compiled:  # so that the seeds of one network share its compilation
        jax.config.update("jax_compilation_cache_dir", compiled)
        main()
