"""The accuracy and the bounds of the `learned` method.

python -m bench.learned methods    every method on the test drives, and what each ingredient adds
python -m bench.learned bounds     the bounds on the test drives, and the record of the left-out training drives
python -m bench.learned faults     the bounds under injected faults
python -m bench.learned cities     train again, leaving out each city with its receivers (as long as training takes)
"""

import argparse
import logging
import shutil
import subprocess
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

import gnssjax
from bench.common import show
from bench.drives import drives
from bench.positioning import rtklib_command
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.measurements import measure
from gnssjax.io.truth import read_truth
from gnssjax.positioning import coverage, gsdc_score_m, load_pretrained, solve_track, track_errors
from gnssjax.positioning.mohanty import Architecture
from gnssjax.workflows.inputs import read_inputs
from gnssjax.workflows.train import read_recording, train_learned, train_network

FAULTS = ("outage", "two satellites", "clock jump", "range off by 1 km")
CITIES = ("beijing", "gsdc", "hongkong")


def geometric_mean(values):
    return np.exp(np.log(values).mean(skipna=False))


def rtklib_track(recording):
    """RTKLIB's single-point track, or None where it reads no such log or is not installed."""
    if recording.files[0].name.endswith(".csv.gz") or not shutil.which("rnx2rtkp"):
        return None
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(rtklib_command(recording, Path(folder))[0], check=True, capture_output=True)
        rows = np.loadtxt(Path(folder, "rtklib.pos"), comments="%", usecols=range(4), ndmin=2)
    return pd.DataFrame({"gps_time_s": rows[:, 0] * 604800 + rows[:, 1], "lat_deg": rows[:, 2], "lon_deg": rows[:, 3]})


def only(model, weights, biases, motion):
    """The model with some of its smoothed networks' outputs held at zero."""
    members = dict(model.smoothed.members)
    is_weight = np.arange(members["signal_head"].shape[-1]) < 3
    members["signal_head"] = members["signal_head"] * np.where(is_weight, weights, biases).astype("f4")
    members["motion_head"] = members["motion_head"] * motion
    return replace(model, smoothed=model.smoothed._replace(members=members))


def methods(options, model):
    if options.paper:
        paper = gnssjax.load(options.paper)
    else:
        paper = train_network(drives("train"), Architecture("graphsage", 32, 4), key=0, steps=300)
    columns = {}
    for recording in drives("test"):
        _, measurements, fixes, truth = read_recording(recording)
        no_carrier = measurements.assign(corrected_carrier_m=np.nan)
        tracks = {
            "RTKLIB": rtklib_track(recording),
            "wls": solve_track(measurements, fixes, "wls"),
            "graphsage": paper.solve(measurements, fixes),
            "kalman": solve_track(measurements, fixes, "kalman"),
            "robust, code alone": solve_track(no_carrier.assign(corrected_rate_mps=np.nan), fixes, "robust"),
            "+ Doppler": solve_track(no_carrier, fixes, "robust"),
            "+ carrier = robust": solve_track(measurements, fixes, "robust"),
            "+ learned motion": only(model, False, False, True).solve(measurements, fixes),
            "+ learned weights": only(model, True, False, True).solve(measurements, fixes),
            "+ learned biases = learned": model.solve(measurements, fixes),
            "graphsage, forward-only": paper.solve(measurements, fixes, forward_only=True),
            "kalman, forward-only": solve_track(measurements, fixes, "kalman", forward_only=True),
            "robust, forward-only": solve_track(measurements, fixes, "robust", forward_only=True),
            "learned, forward-only": model.solve(measurements, fixes, forward_only=True),
        }
        columns[recording.name.replace("gsdc-", "").replace("-US-MTV", "")] = {
            name: np.nan if track is None else gsdc_score_m(track_errors(track, truth))
            for name, track in tracks.items()
        }
    table = pd.DataFrame(columns)
    table["geometric mean"] = table.apply(geometric_mean, axis=1)
    show("GSDC scores on the test drives, m", table.round(2).reset_index(names="method"))


def show_left_out(title, model):
    for direction in ("smoothed", "forward"):
        table = pd.DataFrame(model.record[direction])
        table["ratio"] = table["learned_m"] / table["robust_m"]
        means = table[["robust_m", "learned_m", "ratio"]].apply(geometric_mean)
        pooled = {"recording": "all", **means, "covered": np.average(table["covered"], weights=table["epochs"])}
        show(f"{title}, {direction}", pd.DataFrame([*table.to_dict("records"), pooled]).round(3))


def bounds(_, model):
    show_left_out("Training recordings, each by the network that never saw its drive", model)
    test = [read_recording(recording) for recording in drives("test")]
    for forward_only in (False, True):
        errors = {d.name: track_errors(model.solve(*d[1:3], forward_only=forward_only), d.truth) for d in test}
        errors["all"] = pd.concat(errors.values())
        rows = [
            {"drive": name, "covered": coverage(one), "median_bound_m": one["bound95_m"].median()}
            | {"p95_m": one["horizontal_m"].quantile(0.95)}
            for name, one in errors.items()
        ]
        show(f"Test drives, {'forward' if forward_only else 'smoothed'}", rows)


def inject(observations, fault, start_s, rng):
    """The log with a fault for the minute from `start_s`; a clock jump stays."""
    time_s = observations["gps_time_s"]
    during = time_s.between(start_s, start_s + 60)
    count = observations["satellite"][during].value_counts()
    chosen = rng.permutation(count.index[count > 0][:6].to_numpy())
    if fault in FAULTS[:2]:
        spared = observations["satellite"].isin(chosen[: 2 * (fault != "outage")])
        return observations[~during | spared].reset_index(drop=True)
    if fault == "clock jump":
        late_s = 1e-3 * (time_s >= start_s)
        return observations.assign(
            gps_time_s=time_s + late_s,
            pseudorange_m=observations["pseudorange_m"] + SPEED_OF_LIGHT_MPS * late_s,
            carrier_cycles=observations["carrier_cycles"] + observations["frequency_hz"].fillna(0) * late_s,
        )
    wrong = during & (observations["satellite"] == chosen[0])
    return observations.assign(pseudorange_m=observations["pseudorange_m"] + rng.choice([-1000, 1000]) * wrong)


def faults(options, model):
    """Each injection has eight minutes of a drive about it."""
    logs = [(*read_inputs(one.files), read_truth(one.truth)) for one in drives(options.split)]
    rows = []
    for seed in range(20):
        rng = np.random.default_rng(seed)
        observations, orbits, truth = logs[seed % len(logs)]
        time_s = observations["gps_time_s"]
        start_s = rng.choice(truth["gps_time_s"][truth["gps_time_s"].between(time_s.min() + 90, time_s.max() - 90)])
        observations = observations[time_s.between(start_s - 240, start_s + 240)].reset_index(drop=True)
        for fault in FAULTS:
            tables = measure(inject(observations, fault, start_s, rng), orbits)
            for direction in ("smoothed", "forward"):
                track = model.solve(*tables, forward_only=direction == "forward")
                errors = track_errors(track, truth[truth["gps_time_s"].between(start_s, start_s + 60)])
                rows.append(errors.assign(fault=fault, direction=direction, finite=np.isfinite(track).all(axis=None)))
    table = pd.concat(rows).assign(covered=lambda t: t["horizontal_m"] <= t["bound95_m"])
    summary = {"finite": "all", "covered": "mean", "horizontal_m": "median", "bound95_m": "median"}
    table = table.groupby(["direction", "fault"], sort=False).agg(summary).sort_index(level=0, sort_remaining=False)
    show(f"20 injections of each fault in the {options.split} drives; medians in m", table.reset_index())


def cities(options, _):
    recordings = drives("train")
    folds = [CITIES.index(one.name.split("-")[0]) for one in recordings]
    model = train_learned(recordings, folds=folds, steps=options.steps)
    show_left_out("Training recordings, each by the network that never saw its city", model)


if __name__ == "__main__":
    jobs = {job.__name__: job for job in (methods, bounds, faults, cities)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", nargs="?", choices=jobs, default="methods")
    parser.add_argument("--model", help="in place of the one that ships")
    parser.add_argument("--paper", help="a graphsage model; by default a small one is trained")
    parser.add_argument("--split", default="test", help="for the faults")
    parser.add_argument("--steps", type=int, help="for the cities")
    arguments = parser.parse_args()
    logging.disable(logging.WARNING)
    jobs[arguments.job](arguments, gnssjax.load(arguments.model) if arguments.model else load_pretrained())
