"""Tune a classical method on the training drives, by gradients through the smoother, and store its settings.

    python -m bench.tune_positioning robust [--forward-only] [--steps N] [--leave-out TEXT]...

With --leave-out, drives whose names hold the text are scored but not trained on, and nothing is stored.
"""

import argparse
import json
import re
from collections import Counter
from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import optax

from bench.common import show
from bench.drives import drives
from gnssjax.gnss.frames import geodetic_to_ecef
from gnssjax.io.truth import read_truth
from gnssjax.positioning.epochs import RATE, lay_out, local_axes, reference_track
from gnssjax.positioning.settings import FILE, KINDS, entry, from_json, solve_offsets, to_json
from gnssjax.workflows.inputs import read_drive

NOISE = {
    "scale": [4, 0.15, 0.03],
    "per_10_db": [2, 2, 2],
    "per_low_sine": [1.3, 1.1, 1.1],
    "wide_band": [0.6, 1, 1],
    "glonass": [1.7, 1, 1],
    "unlocked": [1.2, 1.2, 1],
    "reported_scale_m": 4,
    "reported_power": 0.8,
    "reported_per_low_sine": 1.2,
}
START = {
    "kalman": {"noise": NOISE | {"unlocked": [1, 1, 1]}, "acceleration": [1, 0.2]},
    "robust": {
        "noise": NOISE,
        "tails": {
            "df": [3, 3, 2],
            "blur": [10, 4, 20],
            "sharpening": [3, 2.5, 3.5],
            "late": [1.3, 1, 1],
            "history_s": 10,
            "history": [0.4, 0.3, 0.3],
            "offset": [0.2, 0.1, 0.1],
            "level_s": 30,
            "level": [0.4, 0.4, 0.4],
            "level_floor": [0.3, 0.3, 0.3],
            "standing": [0.4, 1, 1],
            "doubling_mps": [60, 8, 10],
            "slack_m": 1,
        },
        "driving": {
            "slow": [0.6, 0.6, 0.1],
            "fast": [0.6, 0.5, 0.15],
            "speed_mps": 8,
            "manoeuvre": 0.5,
            "climb_mps": 0.2,
            "grade": 0.05,
            "stop_mps": [0.7, 0.3],
            "stop_sigma_mps": [0.2, 0.03],
        },
    },
}
PIECE = 512  # epochs in a step
SHRINKAGE = 0.002  # of the log settings towards the start: there are few drives


def load(drive):
    """The arrays of a drive, and the true east and north offsets (NaN where there is no truth)."""
    measurements, fixes = read_drive(drive.files)
    truth, time_s, reference_m = read_truth(drive.truth), fixes["gps_time_s"].to_numpy(), reference_track(fixes)
    known_s = truth["gps_time_s"].to_numpy()
    true_m = geodetic_to_ecef(*truth[["lat_deg", "lon_deg", "height_m"]].to_numpy().T)
    true_m = np.stack([np.interp(time_s, known_s, axis) for axis in true_m.T], 1)
    after = np.clip(np.searchsorted(known_s, time_s), 1, len(known_s) - 1)
    behind_s, ahead_s = time_s - known_s[after - 1], known_s[after] - time_s
    true_m[(np.minimum(abs(behind_s), abs(ahead_s)) > 0.01) & (abs(behind_s) + abs(ahead_s) > 1.01)] = np.nan
    offset_m = np.einsum("nij,nj->ni", local_axes(reference_m), true_m - reference_m)[:, :2]
    return lay_out(measurements, time_s, reference_m)[0], offset_m.astype(np.float32)


def piece(epochs, offset_m, random):
    """A random stretch of a drive. Now and then its carrier is hidden, as many receivers have none."""
    centre = random.choice(np.flatnonzero(np.isfinite(offset_m[:, 0])))
    first = np.clip(centre - PIECE // 2, 0, len(offset_m) - PIECE)
    rows = slice(first, first + PIECE)
    cut = {name: x[:, rows] if name in ("residual", "valid") else x[rows] for name, x in epochs._asdict().items()}
    cut["valid"] = cut["valid"] & (np.arange(3) <= RATE + (random.random() > 0.15))[:, None, None]
    return epochs._replace(**cut | {"group": epochs.group}), offset_m[rows]


def loss(logs, epochs, offset_m, forward_only):
    """The log of a smooth stand-in for the score: the mean of the mean error and its fourth-power mean."""
    found = solve_offsets(jax.tree.map(jnp.exp, logs), epochs, forward_only=forward_only)
    known = jnp.isfinite(offset_m[:, 0])
    error = jnp.sqrt(jnp.sum((found[:, :2] - jnp.nan_to_num(offset_m)) ** 2, -1) + 0.25)
    return jnp.log(jnp.mean(error, where=known) + jnp.mean(error**4, where=known) ** 0.25)


def score_m(settings, epochs, offset_m, forward_only):
    found = np.asarray(solve_offsets(settings, epochs, forward_only=forward_only))[: len(offset_m), :2]
    return np.nanpercentile(np.linalg.norm(found - offset_m, axis=1), [50, 95]).mean()


def shares(names):
    """How often each recording is drawn. Those of one city share the square root of their number."""
    cities = [re.sub(r"gsdc-.*-US-(\w+)-.*|-.*", r"\1", name) for name in names]
    weight = np.array([Counter(cities)[city] ** -0.5 for city in cities])
    return weight / weight.sum()


def tune(start, loaded, steps, forward_only):
    origin = logs = jax.tree.map(jnp.log, start)
    optimiser = optax.chain(optax.clip_by_global_norm(1.0), optax.adam(optax.cosine_decay_schedule(0.04, steps)))
    gradient = jax.jit(jax.grad(partial(loss, forward_only=forward_only)))

    @jax.jit
    def step(logs, state, slope):
        slope = jax.tree.map(lambda g, x, x0: jnp.nan_to_num(g) + SHRINKAGE * (x - x0), slope, logs, origin)
        change, state = optimiser.update(slope, state)
        return optax.apply_updates(logs, change), state

    state, random = optimiser.init(logs), np.random.default_rng(0)
    for name in random.choice(list(loaded), steps, p=shares(loaded)):
        logs, state = step(logs, state, gradient(logs, *piece(*loaded[name], random)))
    return jax.tree.map(jnp.exp, logs)


def store(name, settings):
    settings = jax.tree.map(lambda x: np.vectorize(lambda value: float(f"{value:.3g}"))(np.asarray(x)), settings)
    stored = (json.loads(FILE.read_text()) if FILE.is_file() else {}) | {name: to_json(settings)}
    text = json.dumps(dict(sorted(stored.items())), indent=2)
    FILE.write_text(re.sub(r"\[[^]]*]", lambda row: json.dumps(json.loads(row[0])), text) + "\n")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("method", choices=KINDS)
    parser.add_argument("--forward-only", action="store_true")
    parser.add_argument("--steps", type=int, default=800)
    parser.add_argument("--leave-out", action="append", default=[])
    options = parser.parse_args()
    loaded = {drive.name: load(drive) for drive in drives("train")}
    used = {name: drive for name, drive in loaded.items() if not any(text in name for text in options.leave_out)}
    start = from_json(KINDS[options.method], START[options.method])
    tuned = tune(start, used, options.steps, options.forward_only)
    if not options.leave_out:
        store(entry(options.method, options.forward_only), tuned)
    rows = [
        {"drive": name, "trained on": name in used}
        | {key: score_m(s, *drive, options.forward_only) for key, s in (("start_m", start), ("tuned_m", tuned))}
        for name, drive in loaded.items()
    ]
    show("Scores on the training split", rows)


if __name__ == "__main__":
    main()
