"""The classical methods, on simulated recordings with a known truth."""

from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import pymap3d
import pytest

from gnssjax.exceptions import InputError
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.measurements import measure
from gnssjax.positioning.epochs import lay_out, reference_track
from gnssjax.positioning.kalman import Gaussian
from gnssjax.positioning.metrics import gsdc_score_m, summarise, track_errors
from gnssjax.positioning.motion import residuals
from gnssjax.positioning.track import METHODS, solve_track
from gnssjax.simulate.recording import simulate_site, write_recording
from gnssjax.workflows.position import find_track, predict_noise


def seconds(table):
    return table["gps_time_s"] - table["gps_time_s"].iloc[0]


def apart_m(track, other):
    return track_errors(track, other)["horizontal_m"].max()


def test_the_filters_beat_simpler_methods(drive, tables):
    tracks = [solve_track(*tables, method) for method in METHODS]
    assert all(len(track) == drive.observations["gps_time_s"].nunique() for track in tracks)
    wls, kalman, robust, learned = (gsdc_score_m(track_errors(track, drive.truth)) for track in tracks)
    assert max(learned, robust) < kalman < wls < 20


@pytest.mark.parametrize("method", METHODS)
def test_forward_only_rows_do_not_depend_on_later_ones(drive, tables, method):
    cut = drive.observations[seconds(drive.observations) < 200]
    short = solve_track(*measure(cut, drive.orbits), method, forward_only=True)
    assert apart_m(solve_track(*tables, method, forward_only=True), short) < 0.005


def test_a_millisecond_clock_jump_changes_nothing(tables):
    measurements, fixes = tables
    jump_m = (seconds(measurements) > 100) * SPEED_OF_LIGHT_MPS / 1000
    jumped = measurements.assign(corrected_range_m=measurements["corrected_range_m"] + jump_m)
    assert apart_m(solve_track(jumped, fixes), solve_track(*tables)) < 0.005


@pytest.mark.parametrize("method", ["kalman", "robust", "learned"])
@pytest.mark.parametrize("error_m", [1e3, 3e5])
def test_one_satellites_gross_error_is_ignored(drive, tables, method, error_m):
    log = drive.observations
    wrong = (log["satellite"] == log["satellite"].mode()[0]) & seconds(log).between(50, 120)
    spoilt = measure(log.assign(pseudorange_m=log["pseudorange_m"] + wrong * error_m), drive.orbits)
    assert apart_m(solve_track(*spoilt, method), solve_track(*tables, method)) < 3


def test_code_alone_with_an_outage(drive):
    log = drive.observations.assign(carrier_cycles=np.nan, doppler_hz=np.nan, cn0_dbhz=np.nan)
    scarce = seconds(log).between(100, 110) & (log["satellite"] != log["satellite"].mode()[0])
    tables = measure(log[~scarce].reset_index(drop=True), drive.orbits)
    wls, robust = (track_errors(solve_track(*tables, method), drive.truth) for method in ("wls", "robust"))
    assert len(wls) == len(robust) == len(drive.truth)
    assert gsdc_score_m(robust) < gsdc_score_m(wls)


def test_a_static_station_with_a_gap_of_half_an_hour():
    site = simulate_site(seed=0, walls=[], duration_s=7200)
    log = site.observations[~seconds(site.observations).between(3000, 4800)].reset_index(drop=True)
    assert apart_m(solve_track(*measure(log, site.orbits), "robust"), site.truth) < 3


def test_a_noise_model_is_used_where_it_is_supported(tables):
    measurements, fixes = tables
    chosen = measurements["satellite"] == measurements["satellite"].mode()[0]
    noise = pd.DataFrame({"loc": 0.0, "scale": 2.0, "df": 4.0, "supported": chosen})
    modelled, plain = solve_track(*tables, noise=noise), solve_track(*tables)
    assert apart_m(modelled, plain) > 0.01
    assert apart_m(solve_track(*tables, noise=noise.assign(supported=False)), plain) < 1e-3
    biased = measurements.assign(corrected_range_m=measurements["corrected_range_m"] + 7 * chosen)
    assert apart_m(solve_track(biased, fixes, noise=noise.assign(loc=7.0)), modelled) < 1e-3


def test_forward_only_consistency_does_not_look_ahead(drive, tables):
    column = "window_consistency_m"
    model = SimpleNamespace(covariates=[column], predict=lambda t: t.assign(scale=t[column], supported=True))
    cut = measure(drive.observations[seconds(drive.observations) < 60], drive.orbits)
    short, full = (predict_noise(model, *t, forward_only=True)["scale"] for t in (cut, tables))
    assert short.notna().mean() > 0.7
    np.testing.assert_allclose(short, full[: len(short)], atol=1e-6)


def test_compiled_residuals_match_numpy(tables):
    epochs, _ = lay_out(tables[0], tables[1]["gps_time_s"].to_numpy(), reference_track(tables[1]))
    state = np.random.default_rng(0).normal(size=(len(epochs.step_s), 3, 3))
    expected = epochs.residual - np.einsum("tsi,tki->kts", epochs.design, state)
    np.testing.assert_allclose(jax.jit(residuals)(epochs, Gaussian(state.reshape(-1, 9), None)), expected, atol=1e-3)


def test_metrics_of_known_offsets():
    truth = pd.DataFrame({"gps_time_s": np.arange(101.0), "lat_deg": -40.0, "lon_deg": 179.9999, "height_m": np.nan})
    lat_deg, lon_deg, _ = pymap3d.enu2geodetic(
        0.3 * truth["gps_time_s"], -0.4 * truth["gps_time_s"], 0, -40, 179.9999, 0
    )
    errors = track_errors(truth.assign(lat_deg=lat_deg, lon_deg=lon_deg)[::2], truth)
    np.testing.assert_allclose(summarise(errors), [[20, 20, 0, 40], [15, 15, 0, 30], [25, 25, 0, 50]], atol=1e-3)
    assert gsdc_score_m(errors) == pytest.approx((25 + 47.5) / 2, abs=1e-3)
    with pytest.raises(InputError, match="truth of this recording"):
        track_errors(truth, truth.assign(gps_time_s=1e6))


def test_bad_options_are_refused_before_reading():
    with pytest.raises(InputError, match="wls, kalman, robust"):
        find_track("absent.obs", "best")
    with pytest.raises(InputError, match="takes no noise model"):
        find_track("absent.obs", "wls", model=object())


def test_the_command_writes_a_track_and_prints_its_errors(drive, cli, tmp_path):
    log, orbits, truth = write_recording(drive, tmp_path)
    done = cli("position", orbits, log, "--method", "wls", "--truth", truth, "-o", tmp_path / "track.csv")
    score_m = gsdc_score_m(track_errors(pd.read_csv(tmp_path / "track.csv"), drive.truth))
    assert float(done.stdout.split()[-2]) == pytest.approx(score_m, abs=0.01)
    assert all(word in done.stdout for word in ("north_m", "east_m", "horizontal_m", "median"))
    assert "also an input" in cli("position", log, orbits, "-o", log, fails=True).stderr
