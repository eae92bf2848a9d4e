"""Models saved in each format must open in every later release, and give the answers that they gave when saved.

Never write these files again. `python -m tests.test_saved_models` adds only those that the current format lacks.
"""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import gnssjax
from gnssjax import io, simulate
from gnssjax.gnss import measure
from gnssjax.io.model_file import FORMAT_VERSION, read_model_file
from gnssjax.workflows.loading import _STORAGE

FOLDER = Path(__file__).with_name("format_1")
CHANGED = {1: ["regression", "autoencoder", "network", "learned"], 2: ["learned"]}  # the kinds new in each format
DRIVE = [FOLDER / "drive.obs.gz", FOLDER / "drive.nav.gz"]
ROWS = pd.DataFrame({"cn0_dbhz": [38, 45, 52, 90], "window_consistency_m": 0.4, "error_m": [-0.3, 0, 0.4, 1]})


def drive(seed=0, duration_s=40):
    return simulate.simulate_drive(
        seed=seed, city="suburb", receiver=simulate.Receiver(("G1C",)), duration_s=duration_s
    )


def make_regression():
    return gnssjax.regression.fit(simulate.synthetic_study(2000, seed=0), key=0, knots=4)


def make_autoencoder():
    recipe = gnssjax.autoencoder.Recipe(width=8, depth=2, samples=1000, steps=200)
    return gnssjax.autoencoder.fit(simulate.synthetic_study(500, seed=0), list(ROWS), key=0, recipe=recipe)


def make_network():
    from gnssjax.positioning import mohanty

    architecture = mohanty.Architecture("graphsage", width=8, layers=2)
    examples = mohanty.make_examples(architecture, *gnssjax.workflows.read_drive(DRIVE), drive().truth)
    return mohanty.fit(architecture, examples, key=0, steps=100, batch_size=2, learning_rate=0.01)


def make_learned():
    from gnssjax.positioning.learned import examples, recipe

    drives = [drive(seed, 200) for seed in range(3)]
    drives = [examples.Drive("simulated", *measure(one.observations, one.orbits), one.truth) for one in drives]
    return first_network(recipe.fit(drives, range(3), key=0, steps=12))


def first_network(model):
    """One network is a third of the file."""
    parts = model.smoothed, model.forward
    return type(model)(*(part._replace(members={k: x[:1] for k, x in part.members.items()}) for part in parts))


def track(model):
    found = gnssjax.workflows.find_track(DRIVE, model=model)[::8].filter(regex="_deg$|_m$").reset_index(drop=True)
    return found.assign(lat_deg=(found["lat_deg"] - 37.4) * 1e5, lon_deg=(found["lon_deg"] + 122.1) * 1e5)  # about m


# For each kind: how it was made, what is asked of it, and the tolerance.
KINDS = {
    "regression": (make_regression, lambda model: model.predict(ROWS).assign(log_prob=model.log_prob(ROWS)), 1e-6),
    "autoencoder": (make_autoencoder, lambda model: model.encode(ROWS[:3]).join(model.reconstruct(ROWS[:3])), 1e-3),
    "network": (make_network, track, 0.02),
    "learned": (make_learned, track, 0.05),
}


def test_every_kind_has_a_saved_model():
    assert {read_model_file(path).kind for path in FOLDER.glob("*.model")} == set(_STORAGE)
    assert FORMAT_VERSION in CHANGED


@pytest.mark.parametrize(("version", "kind"), [(version, kind) for version in CHANGED for kind in CHANGED[version]])
def test_a_saved_model_gives_its_old_answers(version, kind):
    (_, ask, tolerance), folder = KINDS[kind], FOLDER.with_name(f"format_{version}")
    expected, found = pd.read_csv(folder / f"{kind}.csv"), ask(gnssjax.load(folder / f"{kind}.model"))
    np.testing.assert_allclose(found[expected.columns].astype(float), expected.astype(float), rtol=0, atol=tolerance)


if __name__ == "__main__":
    if not DRIVE[0].exists():
        io.write_observations(drive().observations, DRIVE[0])
        io.write_navigation(drive().orbits, DRIVE[1])
    (folder := FOLDER.with_name(f"format_{FORMAT_VERSION}")).mkdir(exist_ok=True)
    for kind in CHANGED[FORMAT_VERSION]:
        if not (folder / f"{kind}.model").exists():
            make, ask, _ = KINDS[kind]
            model = make()
            ask(model).to_csv(folder / f"{kind}.csv", index=False)
            model.save(folder / f"{kind}.model")
