"""From files to measurements, on recordings whose true position is known."""

import numpy as np
import pandas as pd
import pytest

from gnssjax.exceptions import InputError
from gnssjax.gnss.frames import geodetic_to_ecef, length
from gnssjax.gnss.measurements import measure
from gnssjax.gnss.orbits import Orbits, nearest_records
from gnssjax.gnss.sky import POSITION
from gnssjax.io.files import read_head
from gnssjax.io.sp3 import read_sp3
from gnssjax.workflows.inputs import read_drive, read_inputs, read_measurements

XYZ = ["x_m", "y_m", "z_m"]


@pytest.fixture(scope="module")
def day(data):
    """A day of a survey receiver at rest, its orbits, and the position in its header."""
    [log], [navigation] = ((data / "stations/2020-06-25").glob(name) for name in ("ESBC*", "MOJN*"))
    observations, orbits = read_inputs([navigation, log])
    [line] = [line for line in read_head(log).splitlines() if b"APPROX POSITION" in line]
    return observations, orbits, np.array(line.split()[:3], float)


@pytest.fixture(scope="module")
def station(day):
    """Four hours of that day."""
    hours = day[0]["gps_time_s"] % 86_400 / 3600
    return day[0][hours.between(8, 12)].reset_index(drop=True), *day[1:]


@pytest.fixture(scope="module")
def satellite_biases_m(day):
    table, fixes = measure(*day[:2])
    table = table.query("elevation_deg > 25")
    error_m = table["corrected_range_m"] - length(table[POSITION].to_numpy() - fixes[XYZ].median().to_numpy())
    error_m -= error_m.where(table["clock_group"] == 1).groupby(table["epoch"]).transform("median")
    return error_m.groupby([table["signal"], table["satellite"]], observed=True).median()


@pytest.fixture(scope="module")
def measured(station):
    return measure(*station[:2])


def test_a_station_is_where_its_header_says_and_at_rest(station, measured):
    fixes = measured[1]
    assert np.percentile(length(fixes[XYZ].to_numpy() - station[2]), 95) < 3
    assert np.percentile(length(fixes[["vx_mps", "vy_mps", "vz_mps"]].to_numpy()), 95) < 0.03


@pytest.mark.parametrize(
    ("signal", "limit_m"),
    {"G1C": 1, "G2W": 1, "E1C": 0.4, "E5Q": 0.6, "E7Q": 0.6, "C2I": 0.8, "C7I": 0.9, "R1C": 2.5}.items(),
)
def test_satellites_agree_on_each_signal(satellite_biases_m, signal, limit_m):
    """Group delays differ by metres between satellites, so a wrong one shows here."""
    assert satellite_biases_m[signal[1:]].filter(like=signal[0]).std() < limit_m


def test_the_carrier_has_no_step_at_a_new_ephemeris(station, measured):
    table = measured[0].query("elevation_deg > 25 and signal in ['1C', '2I']")
    rest_m = table["corrected_carrier_m"] - length(table[POSITION].to_numpy() - station[2])
    step_m = rest_m.groupby(table["satellite"], observed=True).diff()
    step_m -= step_m.groupby(table["epoch"]).transform("median")
    time_s = table["gps_time_s"].to_numpy() - 0.08
    now, before = (nearest_records(station[1].ephemerides, table["satellite"].array, time_s - s)[0] for s in (0, 30))
    assert (now != before).sum() > 50
    assert step_m[now != before].abs().quantile(0.95) < 0.08


def test_every_row_and_epoch_is_accounted_for(station):
    observations = station[0].copy()
    observations.attrs = {"left_out": {"earlier reason": 2}}
    table, fixes = measure(observations, station[1], min_elevation_deg=15)
    assert set(table.attrs["left_out"]) >= {"earlier reason", "no orbit for the satellite", "below 15° of elevation"}
    assert len(table) + sum(table.attrs["left_out"].values()) == len(observations) + 2
    assert observations.attrs == {"left_out": {"earlier reason": 2}}
    np.testing.assert_array_equal(fixes["gps_time_s"], observations["gps_time_s"].unique())
    np.testing.assert_array_equal(fixes["gps_time_s"][table["epoch"]], table["gps_time_s"])


def test_missing_glonass_channels_come_from_the_ephemerides(station, measured):
    glonass = station[0]["satellite"].str.startswith("R") & station[0]["signal"].str.match("[12]")
    table, _ = measure(station[0].assign(frequency_hz=station[0]["frequency_hz"].mask(glonass)), station[1])
    pd.testing.assert_frame_equal(table, measured[0])


def test_a_satellite_with_no_pseudorange_keeps_its_place(station, measured):
    blanked = station[0]["pseudorange_m"].mask(station[0]["satellite"].str.endswith("6"))
    table, _ = measure(station[0].assign(pseudorange_m=blanked), station[1])
    assert table["corrected_range_m"].isna().mean() > 0.05
    np.testing.assert_allclose(table[POSITION], measured[0][POSITION], rtol=0, atol=0.01)


def test_sp3_alone_serves_with_a_warning(data, station, caplog):
    _, fixes = measure(station[0], read_sp3(data / "stations/2020-06-25/GRG0MGXFIN_20201770000_01D_15M_ORB.SP3.gz"))
    assert np.median(length(fixes[XYZ].to_numpy() - station[2])) < 5
    assert "no group delays" in caplog.text and "nothing for QZSS, BeiDou" in caplog.text


def test_wrong_or_missing_orbits_name_the_day(data, station):
    other_day = read_sp3(data / "stations/2016-02-13/esa18836.sp3.gz")
    for orbits, detail in (None, ""), (Orbits(), ""), (other_day, "from 2016-02-13"):
        with pytest.raises(InputError, match=f"No orbits for 2020-06-25.*{detail}.*RINEX navigation file or an SP3"):
            measure(station[0], orbits)
    with pytest.raises(InputError, match="four healthy satellites"):
        measure(station[0][station[0]["satellite"].isin(["G16", "G21", "G26"])], station[1])
    with pytest.raises(InputError, match="No file holds observations"):
        read_measurements(data / "stations/2016-02-13/esa18836.sp3.gz")


def drive_files(data, name):
    row = pd.read_csv(data / "drives/index.csv", index_col="name").fillna("").loc[name]
    return [data / "drives" / path for path in f"{row.orbits} {row.measurements}".split()], data / "drives" / row.truth


@pytest.mark.parametrize(
    ("name", "limit_m"),
    [("beijing-opensky", 5), ("hongkong-tst-2021-ublox.f9p.splitter", 5), ("gsdc-2020-05-14-US-MTV-1-Pixel4", 5)],
)
def test_drives_follow_the_truth_and_never_look_ahead(data, name, limit_m):
    paths, truth = drive_files(data, name)
    table, fixes = read_drive(paths)
    truth = pd.read_csv(truth)
    true_m = geodetic_to_ecef(truth["lat_deg"], truth["lon_deg"], truth["height_m"])
    true_m = np.column_stack([np.interp(fixes["gps_time_s"], truth["gps_time_s"], axis) for axis in true_m.T])
    up = true_m / length(true_m)[:, None]
    assert np.nanmedian(length(np.cross(fixes[XYZ].to_numpy() - true_m, up))) < limit_m

    observations, orbits = read_inputs(paths[::-1])
    for epochs in 1, 400:
        early, early_fixes = measure(observations[observations["gps_time_s"] < fixes["gps_time_s"][epochs]], orbits)
        pd.testing.assert_frame_equal(early, table[table["epoch"] < epochs], check_exact=True)
        pd.testing.assert_frame_equal(early_fixes, fixes[:epochs], check_exact=True)


def test_states_at_transmission_agree_with_googles(data):
    log, _ = read_inputs(drive_files(data, "gsdc-2021-04-28-US-MTV-1-Pixel4")[0])
    _, orbits = read_inputs(drive_files(data, "gsdc-2021-04-28-US-MTV-1-Pixel5")[0])  # the same day
    theirs = measure(log)[0].set_index(["gps_time_s", "satellite"])
    bare = log.drop(columns=[*log.filter(like="sat_"), "ionosphere_m", "troposphere_m"])
    ours = measure(bare, orbits)[0].set_index(["gps_time_s", "satellite"])
    columns = [*POSITION, "sat_vx_mps", "sat_vy_mps", "sat_vz_mps", "sat_clock_m"]
    assert ((ours[columns] - theirs[columns]).abs().median() < 0.01).all()
