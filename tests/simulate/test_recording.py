import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from bench.simulator import rtklib_errors_m
from gnssjax.exceptions import InputError
from gnssjax.gnss.broadcast import broadcast_states
from gnssjax.gnss.frames import geodetic_to_ecef
from gnssjax.gnss.measurements import measure
from gnssjax.io.observations import read_observations
from gnssjax.io.rinex_nav import read_navigation
from gnssjax.io.rinex_write import write_observations
from gnssjax.io.truth import read_truth
from gnssjax.simulate.constellations import simulate_orbits
from gnssjax.simulate.receivers import RECEIVERS
from gnssjax.simulate.recording import simulate_drive, simulate_site, write_recording
from gnssjax.simulate.streets import CITIES, drive_through

needs_rtklib = pytest.mark.skipif(not shutil.which("rnx2rtkp"), reason="RTKLIB's rnx2rtkp is not installed")
WEEK_S = 604_800


@pytest.fixture(scope="module")
def urban():
    return simulate_drive(seed=1, duration_s=200)


@needs_rtklib
@pytest.mark.parametrize("signal", ["G1C", "E1C", "C2I", "R1C"])
def test_rtklib_positions_each_constellation_across_a_new_week(signal):
    receiver = replace(RECEIVERS["survey"], signals=(signal,))
    drive = simulate_drive(
        seed=2, city="open_sky", receiver=receiver, duration_s=120, start_s=2300 * WEEK_S - 60, origin=(30, 120, 50)
    )
    error_m = rtklib_errors_m(drive)
    assert len(error_m) == 120
    assert np.linalg.norm(error_m, axis=1).max() < 5


@needs_rtklib
def test_rtklib_positions_a_phone():
    error_m = rtklib_errors_m(simulate_drive(seed=3, city="open_sky", duration_s=120))
    assert len(error_m) > 100
    assert np.median(np.hypot(*error_m.T[:2])) < 3


def test_records_of_a_satellite_describe_one_orbit():
    records = simulate_orbits(2300 * WEEK_S - 7200, 2300 * WEEK_S + 7200, "GECJR", np.random.default_rng(0)).ephemerides
    records = records.sort_values(["satellite", "toe_s"], ignore_index=True)
    later = np.flatnonzero(records["satellite"].duplicated())
    time_s = records["toe_s"].to_numpy()[later] - 900
    old, new = broadcast_states(records, later - 1, time_s), broadcast_states(records, later, time_s)
    np.testing.assert_allclose(old.position_m, new.position_m, rtol=0, atol=2e-3)
    np.testing.assert_allclose(old.clock_m, new.clock_m, rtol=0, atol=1e-4)


@pytest.mark.parametrize("seed", range(3))
def test_the_vehicle_keeps_to_the_streets_and_moves_like_a_car(seed):
    position_m, velocity_mps, walls = drive_through(
        CITIES["canyon"], np.arange(0, 400, 0.5), np.random.default_rng(seed)
    )
    np.testing.assert_allclose(2 * np.diff(position_m, axis=0), (velocity_mps[1:] + velocity_mps[:-1]) / 2, atol=0.15)
    assert np.linalg.norm(2 * np.diff(velocity_mps, axis=0), axis=1).max() < 5
    assert np.linalg.norm(velocity_mps, axis=1).min() < 1e-6
    assert np.linalg.norm(position_m[:, None, :2] - walls[:, :2], axis=-1).min() > 7


def test_doppler_is_the_rate_of_the_carrier_on_every_path():
    receiver = replace(RECEIVERS["survey"], echo_loss_db=3.0, rate_noise_mps=0.0, carrier_noise_m=0.0)
    drive = simulate_drive(seed=4, receiver=receiver, duration_s=120, interval_s=0.5)
    rows = drive.observations.join(drive.causes)
    before = rows.groupby(["satellite", "signal"], observed=True).shift()
    miss = 2 * (rows["carrier_cycles"] - before["carrier_cycles"]) + (rows["doppler_hz"] + before["doppler_hz"]) / 2
    miss_mps = (miss * 299_792_458 / rows["frequency_hz"])[rows["loss_of_lock"] == 0].abs()
    assert (miss_mps.groupby(rows["line_of_sight"]).median() < 0.02).tolist() == [True, True]


def test_stated_errors_are_those_left_after_correction(urban):
    rows, _ = measure(urban.observations.join(urban.causes["error_m"]), urban.orbits)
    antenna_m = geodetic_to_ecef(*urban.truth.to_numpy().T[1:])[rows["epoch"]]
    range_m = np.linalg.norm(rows[["sat_x_m", "sat_y_m", "sat_z_m"]] - antenna_m, axis=1)
    rest_m = rows["corrected_range_m"] - range_m - rows["error_m"]
    assert (rest_m - rest_m.groupby([rows["epoch"], rows["clock_group"]]).transform("mean")).std() < 2


def test_blocked_signals_are_weak_and_late(urban):
    blocked, clear = (rows for _, rows in urban.observations.join(urban.causes).groupby("line_of_sight"))
    assert blocked["error_m"].median() > 5
    assert abs(clear["error_m"].median()) < 0.5
    assert blocked["cn0_dbhz"].mean() < clear["cn0_dbhz"].mean() - 6
    assert blocked["loss_of_lock"].mean() > 2 * clear["loss_of_lock"].mean() > 0


def test_a_wall_shades_its_own_side_of_a_site():
    site = simulate_site(seed=0, walls=[(5, -200, 5, 200, 10)], duration_s=7200, interval_s=60).causes
    assert site.loc[site["azimuth_deg"] > 181, "line_of_sight"].all()
    assert not site.loc[site["azimuth_deg"].between(60, 120) & (site["elevation_deg"] < 59), "line_of_sight"].any()
    assert not site["line_of_sight"].all()


def test_the_seed_decides_everything(urban):
    pd.testing.assert_frame_equal(simulate_drive(seed=1, duration_s=200).observations, urban.observations)
    pd.testing.assert_frame_equal(simulate_drive(seed=1, duration_s=200, receiver="survey").truth, urban.truth)
    assert not simulate_drive(seed=2, duration_s=200).truth.equals(urban.truth)


def test_files_read_back(urban, tmp_path):
    files = write_recording(urban, tmp_path / "new")
    key = ["gps_time_s", "satellite", "signal"]
    back = read_observations(files.observations).astype(dict.fromkeys(key[1:], str)).sort_values(key)
    for name in urban.observations:
        if name in key:
            assert back[name].tolist() == urban.observations[name].tolist()
        else:
            np.testing.assert_allclose(back[name], urban.observations[name], rtol=0, atol=5.1e-4)
    pd.testing.assert_frame_equal(read_truth(files.truth), urban.truth)
    ours, read = urban.orbits.ephemerides, read_navigation(files.navigation).ephemerides
    read.loc[read["satellite"].str[0].isin(["G", "J"]), "tgd2_s"] = 0  # their issue of data is in that field
    pd.testing.assert_frame_equal(read[ours.columns], ours, rtol=1e-12, atol=0)


def test_fields_are_written_as_fortran_would(urban, tmp_path):
    values = np.r_[0, -0.25, 0.9996, -999_999_990.5, np.random.default_rng(0).normal(0, 10.0 ** np.arange(9))]
    rows = urban.observations.iloc[[0] * len(values)].assign(gps_time_s=1e9 + np.arange(len(values)), doppler_hz=values)
    write_observations(rows, tmp_path / "log.obs")
    lines = (tmp_path / "log.obs").read_text().partition("END OF HEADER\n")[2].splitlines()[1::2]
    assert [line[35:49] for line in lines] == [f"{value:14.3f}" for value in values]


@pytest.mark.parametrize(
    "options",
    [
        {"receiver": "watch"},
        {"receiver": replace(RECEIVERS["phone"], signals=("G9X",))},
        {"walls": [(1, 2, 3)]},
        {"walls": [(1, 1, 1, 1, 5)]},
        {"duration_s": 0},
        {"origin": (114, 22, 0)},
    ],
)
def test_impossible_settings_are_refused(options):
    with pytest.raises(InputError):
        simulate_site(seed=0, **{"duration_s": 60} | options)
