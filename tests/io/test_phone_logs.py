import numpy as np
import pandas as pd
import pymap3d
import pytest

from gnssjax.exceptions import InputError
from gnssjax.io.android import read_android
from gnssjax.io.files import read_bytes
from gnssjax.io.gsdc import read_derived, read_device_gnss
from gnssjax.io.truth import read_truth

C = 299_792_458.0
NS, WEEK_NS, DAY_NS = 10**9, 604_800 * 10**9, 86_400 * 10**9
FLIGHT_NS = 70_000_001
KEY = ["gps_time_s", "satellite", "signal"]


def record(epoch=0, start_ns=2200 * WEEK_NS + 1000 * NS, **changes):
    """A GPS L1 record of a satellite that recedes at 10 m/s by Doppler and carrier."""
    return {
        "Svid": 5,
        "TimeNanos": (50 + epoch) * NS,
        "LeapSecond": "",
        "FullBiasNanos": 50 * NS - start_ns,
        "BiasNanos": 0.25,
        "HardwareClockDiscontinuityCount": 3,
        "State": 1 << 14,
        "ReceivedSvTimeNanos": (start_ns + epoch * NS - FLIGHT_NS) % WEEK_NS,
        "PseudorangeRateMetersPerSecond": 10.0,
        "AccumulatedDeltaRangeState": 25,
        "AccumulatedDeltaRangeMeters": 100.0 + 10 * epoch,
        "CarrierFrequencyHz": 1575420030,
        "ConstellationType": 1,
        "Cn0DbHz": 40.0,
    } | changes


def log(records):
    lines = ["Raw," + ",".join(map(str, fields.values())) + "\nNovel,1,2" for fields in records]
    return "\n".join(["# Raw," + ",".join(records[0]), *lines, ""]).encode()


def read(reader, path):
    return reader(read_bytes(path), path)


@pytest.mark.parametrize(
    ("constellation", "state", "carrier_hz", "ahead_s", "period_ns", "expected"),
    [
        (1, 1 << 3, 1176450050, 0, WEEK_NS, ("G05", "5Q", 1176.45e6)),
        (6, 1 << 14, "", 0, WEEK_NS, ("E05", "1C", 1575.42e6)),
        (5, 1 << 3, 1561097980, -14, WEEK_NS, ("C05", "2I", 1561.098e6)),
        (3, 1 << 15, 1600312450, 10800 - 18, DAY_NS, ("R05", "1C", 1600.3125e6)),
    ],
)
@pytest.mark.parametrize("past_rollover_ns", [-1, 10**7, 5000 * NS])
def test_time_scales_and_rollovers(constellation, state, carrier_hz, ahead_s, period_ns, expected, past_rollover_ns):
    start_ns = 2200 * WEEK_NS - ahead_s * NS + past_rollover_ns
    sent_ns = (past_rollover_ns - FLIGHT_NS) % period_ns
    fields = record(0, start_ns, ConstellationType=constellation, State=state, CarrierFrequencyHz=carrier_hz)
    row = read_android(log([fields | {"ReceivedSvTimeNanos": sent_ns}]), "log").iloc[0]
    assert (row["satellite"], row["signal"], row["frequency_hz"]) == expected
    assert row["pseudorange_m"] == pytest.approx((FLIGHT_NS - 0.25) * C / NS, abs=1e-6)
    assert row["gps_time_s"] == pytest.approx(start_ns / NS, abs=1e-6)
    assert row["doppler_hz"] == pytest.approx(-10 * expected[2] / C)


def test_carrier_flags_and_clock_breaks():
    states, counts = [25, 25, 29, 25, 25, 17, 25, 25, 25], [3] * 7 + [4] * 2
    records = [
        record(epoch, AccumulatedDeltaRangeState=state, HardwareClockDiscontinuityCount=count)
        for epoch, (state, count) in enumerate(zip(states, counts, strict=True))
    ]
    table = read_android(log(records), "log")
    assert list(table.index[table["carrier_cycles"].isna()]) == [2]
    assert list(table["loss_of_lock"]) == [0, 0, 0, 1, 0, 3, 1, 1, 0]


def test_new_bias_estimates_do_not_move_the_code_against_the_carrier():
    records = [record(epoch) for epoch in range(4)]
    records = [fields | {"FullBiasNanos": fields["FullBiasNanos"] + 400 * n} for n, fields in enumerate(records)]
    assert np.ptp(read_android(log(records), "log")["pseudorange_m"]) == 0


def test_an_inverted_carrier_is_turned_round():
    records = [record(epoch, AccumulatedDeltaRangeMeters=-100.0 - 300 * epoch) for epoch in range(20)]
    for epoch, fields in enumerate(records):
        fields["ReceivedSvTimeNanos"] -= 1000 * epoch
    carrier_m = read_android(log(records), "log")["carrier_cycles"] * C / 1575.42e6
    np.testing.assert_allclose(carrier_m, 100 + 300 * np.arange(20))


def test_doubled_and_unusable_rows():
    good = [record(epoch) for epoch in (0, 0, 1, 1, 2, 2)]
    bad = [record(2, Svid=6, State=1), record(2, Svid=100, ConstellationType=3), record(2, FullBiasNanos="")]
    table = read_android(log(good + bad), "log")
    np.testing.assert_allclose(table["carrier_cycles"] * C / 1575.42e6, [100, 110, 120])
    assert sorted(table.attrs["left_out"].values()) == [1, 1, 1, 3]


def test_a_cut_anywhere_keeps_whole_epochs_only(caplog):
    content = log([record(epoch, Svid=svid) for epoch in range(2) for svid in (5, 6)])
    whole = read_android(content, "log")
    starts = [n + 1 for n in range(len(content)) if content.startswith(b"\nRaw", n)]
    for start, kept in (starts[2], 2), (starts[3], 2), (content.rindex(b"Novel"), 4):
        line = content[start:].partition(b"\n")[0]
        for length in (*range(1, line.rindex(b","), 8), line.rindex(b",") + 1):
            caplog.clear()
            pd.testing.assert_frame_equal(read_android(content[: start + length], "log"), whole[:kept])
            assert "cut off" in caplog.text


def test_faults_are_named():
    with pytest.raises(InputError, match="line 4: Cn0DbHz is 'loud'"):
        read_android(log([record(), record(1, Cn0DbHz="loud")]), "log")
    with pytest.raises(InputError, match="line 4: TimeNanos is 'soon'"):
        read_android(log([record(), record(1, TimeNanos="soon")]), "log")
    with pytest.raises(InputError, match="no usable measurement"):
        read_android(log([record(State=0)]), "log")
    with pytest.raises(InputError, match="no usable measurement"):
        read_android(log([record()]).partition(b"\n")[0], "log")


def test_log_pseudoranges_match_googles(data):
    ours = read(read_android, data / "formats/gsdc-2023/gnss_log.txt")
    google = read(read_device_gnss, data / "formats/gsdc-2023/device_gnss.csv")
    both = pd.merge(*(table.assign(gps_time_s=table["gps_time_s"].round(3)) for table in (ours, google)), on=KEY)
    assert len(both) == len(google) > 150
    assert set(both["satellite"].str[0]) == set("GRE")
    difference_m = (both["pseudorange_m_x"] - both["pseudorange_m_y"]).groupby(both["gps_time_s"])
    assert (difference_m.max() - difference_m.min()).max() < 1e-6


def test_raw_clocks_give_googles_2022_pseudoranges(data):
    path = data / "formats/gsdc-2022/device_gnss.csv"
    ours = read_android(read_bytes(path).replace(b"MessageType", b"# Raw", 1), path)
    both = ours.merge(read(read_device_gnss, path), on=KEY)
    assert set(both["satellite"].str[0]) == set("GREC")
    assert np.ptp(both["pseudorange_m_x"] - both["pseudorange_m_y"]) < 1e-3


@pytest.mark.parametrize(
    ("reader", "name", "truth"),
    [
        (read_derived, "gsdc-2021/Pixel4_derived.csv", "Pixel4_ground_truth.csv"),
        (read_derived, "gsdc-2021/Pixel4_derived_clkdiscnt.csv", "Pixel4_ground_truth_clkdiscnt.csv"),
        (read_derived, "gsdc-2021-multi-gnss/Pixel4_derived.csv", "ground_truth.csv"),
        (read_device_gnss, "gsdc-2022/device_gnss.csv", "ground_truth.csv"),
        (read_device_gnss, "gsdc-2023/device_gnss.csv", "ground_truth.csv"),
    ],
)
def test_corrected_ranges_reach_the_truth(data, reader, name, truth):
    path = data / "formats" / name
    rows = pd.merge_asof(
        read(reader, path), read_truth(path.with_name(truth)), on="gps_time_s", direction="nearest", tolerance=0.005
    )
    assert rows["lat_deg"].notna().mean() > 0.95
    rows = rows.dropna(subset=["lat_deg", "sat_x_m"])
    x, y, z = pymap3d.geodetic2ecef(rows["lat_deg"], rows["lon_deg"], rows["height_m"])
    range_m = np.sqrt((rows["sat_x_m"] - x) ** 2 + (rows["sat_y_m"] - y) ** 2 + (rows["sat_z_m"] - z) ** 2)
    range_m += 7.2921151467e-5 * (rows["sat_x_m"] * y - rows["sat_y_m"] * x) / C
    error_m = rows.eval("pseudorange_m + sat_clock_m - inter_signal_bias_m - ionosphere_m - troposphere_m") - range_m
    assert (error_m - error_m.groupby(rows["gps_time_s"]).transform("median")).abs().median() < 10


def test_derived_takes_signal_quality_from_the_log_beside_it(data):
    table = read(read_derived, data / "formats/gsdc-2021/Pixel4_derived.csv")
    first = table[table["gps_time_s"] == table["gps_time_s"][0]].set_index(["satellite", "signal"])
    assert first["cn0_dbhz"].notna().all()
    assert first.loc[("G02", "1C"), "cn0_dbhz"] == 37.9
    assert first.loc[("G02", "1C"), "doppler_hz"] == pytest.approx(-220.7767334 * 1575.42e6 / C)
    assert table.loc[table["satellite"] == "R22", "frequency_hz"].eq(1600.3125e6).all()
