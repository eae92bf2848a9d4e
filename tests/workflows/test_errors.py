import numpy as np
import pandas as pd
import pytest
from scipy.optimize import least_squares

from gnssjax.exceptions import InputError
from gnssjax.gnss.consistency import huber_residuals, window_consistency
from gnssjax.gnss.measurements import measure
from gnssjax.gnss.residuals import errors_against_truth, remove_clocks
from gnssjax.gnss.selection import select_signals, speed_of
from gnssjax.simulate.recording import simulate_drive, simulate_site, write_recording
from gnssjax.workflows.errors import error_table


@pytest.fixture(scope="module")
def drive():
    return simulate_drive(seed=1, city="open_sky", receiver="survey", duration_s=90)


@pytest.fixture(scope="module")
def files(drive, tmp_path_factory):
    return write_recording(drive, tmp_path_factory.mktemp("drive"))


def with_outlier(table, size_m):
    """The table with one pseudorange lengthened, and that signal's rows."""
    track = table.index[(table["satellite"] == table["satellite"].mode()[0])]
    track = track[table["signal"][track] == table["signal"][track[0]]]
    return table.assign(corrected_range_m=table["corrected_range_m"] + size_m * (table.index == track[40])), track


def test_huber_fit_equals_scipys():
    rng = np.random.default_rng(0)
    satellite_m, sigma_m, clock = rng.normal(0, 1.5e7, (14, 3)), rng.uniform(0.5, 2, 14), np.arange(14) % 2
    range_m = np.linalg.norm(satellite_m - [20, 5, -3], axis=1) + 30 * clock + rng.normal(0, sigma_m)
    range_m[3] += 40

    def misfit_m(x):
        return range_m - np.linalg.norm(satellite_m - x[:3], axis=1) - x[3:][clock]

    best = least_squares(
        lambda x: misfit_m(x) / sigma_m, np.ones(5), "3-point", loss="huber", f_scale=2, diff_step=0.01
    )
    found_m = huber_residuals(np.zeros(14, int), satellite_m, range_m, sigma_m, clock, np.zeros((1, 3)))
    np.testing.assert_allclose(found_m, misfit_m(best.x), atol=0.02)


@pytest.mark.parametrize("missing", [[], ["carrier_cycles"], ["carrier_cycles", "doppler_hz"]])
def test_an_outlier_shows_in_five_windows_and_no_others(drive, missing):
    table, fixes = measure(drive.observations.assign(**dict.fromkeys(missing, np.nan)), drive.orbits)
    table, track = with_outlier(table, 60)
    found_m = window_consistency(table, fixes)
    # All four of its own changes are 60 m out, and one of each neighbour's.
    np.testing.assert_allclose(found_m[track[38:43]], [30, 30, 60, 30, 30], rtol=0.1)
    assert np.nanmax(np.delete(found_m, track[38:43])) < 8
    assert np.isfinite(found_m).mean() > 0.95


def test_clocks_and_biases_go_and_errors_stay():
    rng = np.random.default_rng(0)
    epoch, kind = np.repeat(np.arange(500), 12), np.tile(np.arange(12) // 4, 500)
    reflected = rng.random(6000) < 0.15
    error_m = rng.normal(size=6000) + reflected * rng.uniform(20, 100, 6000)
    raw_m = error_m + rng.normal(0, 3e5, 500)[epoch] + np.array([0, 2300, -40])[kind]
    found_m = remove_clocks(raw_m, np.ones(6000), epoch, kind)
    assert found_m[~reflected].std() == pytest.approx(1, rel=0.08)
    assert np.abs(found_m - error_m)[reflected].mean() < 0.5
    assert np.abs(found_m).min() > 0  # a median would leave exact zeros


def test_errors_against_truth(drive):
    table, fixes = measure(drive.observations, drive.orbits)
    table, track = with_outlier(table, 25)
    error_m = errors_against_truth(table, fixes, drive.truth)["error_m"]
    assert len(error_m) == len(table)
    assert error_m[track[40]] == pytest.approx(25, abs=2)
    assert error_m.abs().median() < 1
    holed = errors_against_truth(table, fixes, drive.truth.drop(range(20, 30)))
    assert holed.attrs["left_out"]["no truth at that time"] == table["epoch"].between(20, 29).sum()


def test_the_wrong_truth_is_refused(drive, files):
    with pytest.raises(InputError, match="share no epoch"):
        error_table(files[:2], drive.truth.assign(gps_time_s=drive.truth["gps_time_s"] + 86_400))
    with pytest.raises(InputError, match="km from the log"):
        error_table(files[:2], drive.truth.assign(lat_deg=drive.truth["lat_deg"] + 1))


def test_one_row_of_truth_is_a_fixed_site():
    site = simulate_site(seed=0, duration_s=600)
    table, fixes = measure(site.observations, site.orbits)
    one, every = (errors_against_truth(table, fixes, truth)["error_m"] for truth in (site.truth[:1], site.truth))
    np.testing.assert_allclose(one, every, atol=1e-6)


def test_speed_without_doppler(drive):
    fixes = measure(drive.observations, drive.orbits)[1]
    assert np.median(np.abs(speed_of(fixes.assign(vx_mps=np.nan)) - speed_of(fixes))) < 1


def test_selection_by_signal_and_elevation():
    table = pd.DataFrame(
        {
            "satellite": ["G01", "G01", "E02", "C03"],
            "signal": ["1C", "5Q", "1C", "2I"],
            "elevation_deg": [9, 9, 30, None],
        }
    )
    for choice, rows in {"G": 2, "1C": 2, "g5": 1, "C": 1, "E:1C": 1}.items():
        assert len(select_signals(table, [choice])) == rows, choice
    assert select_signals(table, min_elevation_deg=10)["satellite"].tolist() == ["E02"]
    with pytest.raises(InputError, match="C2I, E1C, G1C, G5Q"):
        select_signals(table, ["R"])


def test_orbits_add_columns_and_lose_no_rows(data, caplog):
    log, orbits = (next(data.glob(f"stations/2019-01-25/{name}*")) for name in ("OBS", "NAV"))
    plain, full = error_table(log), error_table([orbits, log])
    pd.testing.assert_frame_equal(full[plain.columns], plain)
    assert 0 < full["elevation_deg"].isna().mean() < 1
    assert "kept without elevation" in caplog.text
    assert full.attrs["interval_s"] == 30


def test_hourly_rinex_2_files_give_glonass_errors(data):
    errors = error_table(sorted(data.glob("stations/*/MOZA/*"))[:4], signals=["R1C"])
    assert 0.3 < errors["error_m"].abs().median() < 1.5
    assert errors.groupby("arc")["gps_time_s"].agg(np.ptp).max() > 3600


@pytest.mark.parametrize("station", ["WTZZ", "KIRU", "ALGO"])
def test_multipath_rms_agrees_with_gnssmultipath(data, station):
    from bench.multipath import compare

    assert max(abs(row["difference %"]) for row in compare(data, station)) < 5


def test_a_street_drive(data):
    folder = data / "drives/train/hongkong-tst-2021"
    inputs, truth = [folder / "ublox.m8t.GC.obs.gz", *folder.glob("hksc*")], folder / "truth.csv.gz"
    errors, selected = error_table(inputs, truth), error_table(inputs, truth, smooth=True, select=True)
    related = errors[["window_consistency_m", "cn0_dbhz"]].corrwith(errors["error_m"].abs(), method="spearman")
    assert related["window_consistency_m"] > 0.3 and related["cn0_dbhz"] < -0.3
    assert selected["cn0_dbhz"].min() >= 30 and selected["window_consistency_m"].max() <= 5
    assert selected["error_m"].std() < errors["error_m"].std() / 2
    assert len(selected) + sum(selected.attrs["left_out"].values()) == len(errors) + sum(
        errors.attrs["left_out"].values()
    )


def test_command(cli, files, tmp_path):
    done = cli("errors", *files[:2], "--truth", files[2], "--signal", "G1C", "-o", tmp_path / "errors.csv")
    table = pd.read_csv(tmp_path / "errors.csv")
    assert (
        " ".join(table)
        == "gps_time_s satellite signal arc error_m cn0_dbhz elevation_deg azimuth_deg window_consistency_m"
    )
    assert f"Wrote {len(table):,} errors" in done.stdout
    assert "arc shorter" in cli("errors", files[0], "-o", tmp_path / "none.csv", fails=True).stderr
    assert not (tmp_path / "none.csv").exists()
