"""The learned method."""

from dataclasses import replace

import jax
import numpy as np
import pandas as pd
import pytest

import gnssjax
from gnssjax.exceptions import InputError
from gnssjax.gnss.measurements import measure
from gnssjax.io.model_file import read_model_file, write_model_file
from gnssjax.positioning import coverage, load_pretrained, pieces, solve, solve_track, stream, track_errors
from gnssjax.positioning.learned import examples
from gnssjax.positioning.learned.fitting import fit_members
from gnssjax.positioning.learned.model import PATH
from gnssjax.positioning.learned.network import initial_weights
from gnssjax.report.track import track_page
from gnssjax.workflows.simulated_drives import random_drive


def between(table, first_s, last_s):
    return (table["gps_time_s"] - table["gps_time_s"].iloc[0]).between(first_s, last_s)


def apart_m(track, other):
    return track_errors(track, other)["horizontal_m"]


def test_the_model_file_is_small_and_survives_saving(tables, tmp_path):
    assert PATH.stat().st_size < 1e6
    load_pretrained().save(path := tmp_path / "copy.model")
    pd.testing.assert_frame_equal(gnssjax.load(path).solve(*tables), solve_track(*tables))
    file = read_model_file(path)
    write_model_file(file._replace(arrays=file.arrays | {"forward/own": np.zeros((3, 2, 2), "f4")}), path)
    with pytest.raises(InputError, match="Train it again"):
        gnssjax.load(path)


def test_silent_networks_leave_the_robust_track(tables):
    model = load_pretrained()
    members = {name: x * ("head" not in name) for name, x in model.smoothed.members.items()}
    silent = replace(model, smoothed=model.smoothed._replace(members=members))
    robust = solve_track(*tables, "robust")
    unadvised = silent.solve(*tables)
    assert apart_m(unadvised, robust).max() < 0.15  # It has one round more.
    assert 0.03 < apart_m(model.solve(*tables), unadvised).max() < 3


@pytest.mark.parametrize("forward_only", [False, True])
@pytest.mark.parametrize("satellites", [0, 2])
def test_the_bound_grows_and_holds_through_an_outage(drive, forward_only, satellites):
    log = drive.observations
    spared = log["satellite"].isin(log["satellite"].value_counts().index[:satellites])
    covered = []
    for start in range(15, 170, 30):
        tables = measure(log[~between(log, start, start + 60) | spared].reset_index(drop=True), drive.orbits)
        track = solve_track(*tables, forward_only=forward_only, levels=[0.99])
        assert len(track) == len(drive.truth) and np.isfinite(track).all(axis=None)
        assert track["bound95_m"][start + 30] > 3 * track["bound95_m"][[start - 5, start + 70]].max()
        covered.append(coverage(track_errors(track, drive.truth[between(drive.truth, start, start + 60)])))
    assert np.mean(covered) >= 0.9
    assert (track["bound99_m"] > track["bound95_m"]).all()
    assert (track["cov_east_north_m2"] ** 2 < track["cov_east_east_m2"] * track["cov_north_north_m2"]).all()


def test_the_weights_and_the_page_show_a_spoilt_signal(drive, tables, tmp_path):
    measurements, fixes = tables
    wrong = measurements["satellite"] == measurements["satellite"][measurements["elevation_deg"].idxmax()]
    track, weights = solve(
        measurements.assign(corrected_range_m=measurements["corrected_range_m"] + 1e3 * wrong), fixes
    )
    assert weights["trust"][wrong].max() < 1e-3 < solve(*tables).weights["trust"][wrong].median()
    track_page(track, path := tmp_path / "page.html", weights=weights, truth=drive.truth, name="<b>log")
    page = path.read_text("utf-8")
    assert page.count("<img") == 4 and "<b>log" not in page
    assert f"{coverage(track_errors(track, drive.truth)):.1%}" in page
    assert f"{measurements['satellite'][wrong].iloc[0]} " in page[page.index("Bias removed") :]


def test_pieces_join_up(tables, monkeypatch):
    whole = solve(*tables)
    monkeypatch.setattr(pieces, "PIECE", 110)
    monkeypatch.setattr(pieces, "OVERLAP", 60)
    track, weights = solve(*tables)
    assert 0 < apart_m(track, whole.track).max() < 1
    assert np.corrcoef(weights["trust"], whole.weights["trust"])[0, 1] > 0.98


def test_stepping_follows_the_forward_only_track(drive):
    log = drive.observations
    measurements, fixes = measure(log[~between(log, 150, 160)].reset_index(drop=True), drive.orbits)
    whole, epochs = solve_track(measurements, fixes, forward_only=True), dict(list(measurements.groupby("gps_time_s")))
    state, row = stream.step(stream.init(signals=96), 0.0, {})
    assert row is None
    rows = []
    for time_s in whole["gps_time_s"]:
        before = state
        state, row = stream.step(state, time_s, epochs.get(time_s, measurements[:0]))
        rows.append(row)
    assert stream.step(before, time_s, epochs[time_s])[1] == row
    stepped = pd.DataFrame(rows)
    assert list(stepped) == list(whole) and state.left_out == 0
    assert apart_m(stepped, whole).quantile(0.9) < 0.3
    np.testing.assert_allclose(stepped["bound95_m"], whole["bound95_m"], rtol=0.15)
    with pytest.raises(InputError, match="in order"):
        stream.step(state, time_s, {})
    with pytest.raises(InputError, match="one epoch at a time"):
        stream.step(state, time_s + 1, measurements)


def test_twisting_the_sky_keeps_each_error_but_for_its_scale():
    rng = np.random.default_rng(0)
    cut = examples._cut(examples.make_source(random_drive(0), None), rng)
    both = cut.epochs, examples._twist(cut, rng)
    errors = [((e.residual - np.einsum("eli,eki->kel", e.design, cut.state)) * e.valid).reshape(3, -1) for e in both]
    for before, after in zip(*errors, strict=True):
        gain = before @ after / (before @ before)
        np.testing.assert_allclose(after, gain * before, atol=2e-3)
        assert 0.3 < gain < 3
    assert np.abs(both[0].design - both[1].design).max() > 0.3


@pytest.mark.slow
def test_training_lowers_the_loss():
    source = examples.make_source(random_drive(1), None)
    settings = load_pretrained().smoothed.settings
    pool = examples.make_examples(settings, [source], forward_only=False, seed=0)
    members, rounds = jax.tree.map(lambda x: x[None], initial_weights(jax.random.key(0))), []
    options = {"key": jax.random.key(1), "steps": 60, "batch_size": 1, "learning_rate": 0.01}
    fit_members(settings, members, pool, np.ones((1, 1)), forward_only=False, progress=rounds.append, **options)
    assert rounds[-1].loss < -0.05 and rounds[-1].skipped == 0


def test_a_forward_only_track_recovers_from_a_wrong_start(drive, tables):
    measurements, fixes = tables
    sight = measurements[["sat_x_m", "sat_y_m", "sat_z_m"]].to_numpy() - fixes[["x_m", "y_m", "z_m"]].to_numpy()[0]
    early_m = (measurements["epoch"] < 3) * (sight @ [200, -200, 100]) / np.linalg.norm(sight, axis=1)
    misled = measurements.assign(corrected_range_m=measurements["corrected_range_m"] + early_m)
    error_m = apart_m(solve_track(misled, fixes, forward_only=True), drive.truth)
    assert error_m[1] > 100 and error_m[20:].max() < 25
