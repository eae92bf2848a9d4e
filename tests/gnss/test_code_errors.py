"""Arcs, code minus carrier and smoothing, on signals built here with known errors."""

import numpy as np
import pandas as pd
import pytest

from gnssjax.gnss.arcs import find_arcs
from gnssjax.gnss.cmc import code_minus_carrier
from gnssjax.gnss.signals import frequency_hz
from gnssjax.gnss.smoothing import hatch_filter, smooth_symmetric

C = 299_792_458.0
SIGNALS = [(f"G{n:02d}", signal, hz) for n in range(1, 8) for signal, hz in [("1C", 1575.42e6), ("2W", 1227.6e6)]]
SIGNALS += [("R01", "1C", 1598.0625e6), ("R01", "2P", 1242.9375e6)]


def sky(epochs=60, interval_s=30.0, ionosphere_mps=0.002, seed=0):
    rng = np.random.default_rng(seed)
    parts, time_s = [], np.arange(epochs) * interval_s
    for index, (satellite, signal, hz) in enumerate(SIGNALS):
        rate_mps = 150.0 * (index // 2) - 500
        range_m, noise_m = 2.2e7 + rate_mps * time_s + 0.02 * time_s**2, rng.normal(0, 0.5, epochs)
        delay_m = (5 + ionosphere_mps * time_s) * (1575.42e6 / hz) ** 2
        columns = {
            "gps_time_s": 1.3e9 + time_s,
            "satellite": satellite,
            "signal": signal,
            "frequency_hz": hz,
            "pseudorange_m": range_m + delay_m + noise_m,
            "carrier_cycles": (range_m - delay_m) * hz / C + rng.integers(-1e6, 1e6),
            "doppler_hz": -(rate_mps + 0.04 * time_s) * hz / C,
            "loss_of_lock": np.uint8(0),
        }
        parts.append(pd.DataFrame(columns).assign(noise_m=noise_m, k=np.arange(epochs)))
    return pd.concat(parts).sort_values("gps_time_s", kind="stable", ignore_index=True)


def starts(table, satellite="G03", signal="1C"):
    """The epochs at which a signal's arcs start."""
    rows = table.assign(arc=find_arcs(table)).query("satellite == @satellite and signal == @signal and arc >= 0")
    return rows.groupby("arc")["k"].min().tolist()


def after(table, k, signal="1C"):
    return (table["satellite"] == "G03") & (table["signal"] == signal) & (table["k"] >= k)


def assert_noise_recovered(errors, within_m=1e-5):
    assert len(errors)
    expected_m = errors["noise_m"] - errors.groupby("arc")["noise_m"].transform("mean")
    np.testing.assert_allclose(errors["error_m"], expected_m, atol=within_m)


def test_frequencies():
    found = frequency_hz(["G", "E", "C", "R", "R", "R", "G"], [5, 8, 2, 1, 2, 3, 7], [9, 0, 0, -7, np.nan, np.nan, 0])
    np.testing.assert_array_equal(
        found, [115 * 10.23e6, 1191.795e6, 1561.098e6, 1598.0625e6, np.nan, 1202.025e6, np.nan]
    )


def test_geometry_and_ionosphere_cancel():
    errors = code_minus_carrier(sky())
    assert len(errors) == 60 * len(SIGNALS)
    assert errors["arc"].nunique() == len(SIGNALS)
    assert_noise_recovered(errors)


@pytest.mark.parametrize(("first", "second"), [(1, 0), (0, 1), (-1, 0), (5, 3), (1000, 0), (7700, 6000)])
def test_unflagged_slips_end_arcs(first, second):
    table = sky(ionosphere_mps=0.0005)
    table["carrier_cycles"] += first * after(table, 30) + second * after(table, 30, "2W")
    assert starts(table) == [0, 30]
    assert starts(table, "G04") == [0]
    assert_noise_recovered(code_minus_carrier(table))


def test_doppler_finds_a_slip_on_one_frequency():
    table = sky(interval_s=1).query("signal == '1C'").reset_index(drop=True)
    table["carrier_cycles"] += 8 * after(table, 30) + 40 * (table["k"] >= 10)  # the second is the receiver's clock
    assert starts(table) == [0, 30]


def test_a_steady_strong_ionosphere_and_a_code_outlier_are_no_slips():
    table = sky(ionosphere_mps=0.02)
    table["pseudorange_m"] += 60 * (after(table, 30) & ~after(table, 31))
    assert starts(table) == [0, 1]  # the first step has no trend to go by


def test_flags_and_gaps():
    table = sky()
    table.loc[after(table, 10) & ~after(table, 11), "loss_of_lock"] = 1
    table.loc[after(table, 50), "loss_of_lock"] = 2
    table.loc[after(table, 5) & ~after(table, 8), "loss_of_lock"] = 4  # anti-spoofing, in RINEX 2
    table.loc[after(table, 20) & ~after(table, 21), "carrier_cycles"] = np.nan
    table = table[(table["k"] != 40) & ~(after(table, 30) & ~after(table, 31))]
    assert starts(table) == [0, 10, 21, 31, 41, 50]


@pytest.mark.parametrize(
    ("code_m", "carrier_m", "expected"), [(C / 1e3, 0, [0, 30]), (C / 1e3, C / 1e3, [0]), (300, 0, [0])]
)
def test_clock_jumps(code_m, carrier_m, expected):
    table = sky()
    table["pseudorange_m"] += code_m * (table["k"] >= 30)
    table["carrier_cycles"] += carrier_m * table["frequency_hz"] / C * (table["k"] >= 30)
    assert starts(table) == expected
    assert_noise_recovered(code_minus_carrier(table), within_m=0.3)


def test_drift_shared_by_all_is_removed(caplog):
    table = sky()
    table["pseudorange_m"] += 2.0 * table["k"]
    assert code_minus_carrier(table)["error_m"].std() == pytest.approx(0.5, rel=0.1)
    assert "drift together" in caplog.text


def test_a_code_without_its_own_carrier_borrows_its_bands():
    table = sky()
    borrowed = table.query("signal == '1C'").assign(signal="1W", carrier_cycles=np.nan)
    errors = code_minus_carrier(pd.concat([table, borrowed]).sort_values("gps_time_s", kind="stable"))
    assert (errors["signal"] == "1W").sum() == len(borrowed)
    assert_noise_recovered(errors)


def test_what_is_left_out_is_counted():
    table = sky()
    table.loc[after(table, 50) & ~after(table, 51), "loss_of_lock"] = 1
    table = table.query("satellite != 'G01' or signal == '1C'")
    assert code_minus_carrier(table).attrs["left_out"] == {
        "no carrier phase on a second frequency": 60,
        "arc shorter than 20 epochs or 300 s": 20,
    }


@pytest.mark.parametrize("seed", range(3))
def test_arcs_and_hatch_filter_ignore_the_future(seed):
    rng = np.random.default_rng(seed)
    table = sky(interval_s=1, seed=seed)
    table["carrier_cycles"] += 3 * (rng.random(len(table)) < 0.03)
    table = table[rng.random(len(table)) > 0.05].reset_index(drop=True)
    early = table[table["k"] < rng.integers(5, 55)]
    np.testing.assert_array_equal(find_arcs(early), find_arcs(table)[: len(early)])
    np.testing.assert_allclose(
        hatch_filter(early, 9)["pseudorange_m"], hatch_filter(table, 9)["pseudorange_m"][: len(early)], rtol=1e-15
    )


@pytest.mark.parametrize("window", [1, 2, 25])
def test_hatch_filter_equals_its_recursion_and_falls_back_on_doppler(window):
    table = sky(interval_s=1)
    table["carrier_cycles"] += 50 * after(table, 30)
    track, wavelength_m = table[after(table, 0)], C / 1575.42e6
    code, carrier, doppler = (track[name].to_numpy() for name in ("pseudorange_m", "carrier_cycles", "doppler_hz"))
    expected = [code[0]]
    for k in range(1, 60):
        cycles = -(doppler[k] + doppler[k - 1]) / 2 if k == 30 else carrier[k] - carrier[k - 1]
        n = min(k + 1, window)
        expected.append(code[k] / n + (1 - 1 / n) * (expected[-1] + cycles * wavelength_m))
    np.testing.assert_allclose(hatch_filter(table, window)["pseudorange_m"][track.index], expected, rtol=0, atol=1e-6)


@pytest.mark.parametrize("missing", ["doppler_hz", "carrier_cycles"])
def test_symmetric_smoothing_is_a_moving_average_of_the_noise(missing):
    table = sky(interval_s=1, ionosphere_mps=0).assign(**{missing: np.nan})
    found_m = smooth_symmetric(table)["pseudorange_m"] - table["pseudorange_m"] + table["noise_m"]
    tracks = table.groupby(["satellite", "signal"])["noise_m"]
    np.testing.assert_allclose(found_m, tracks.transform(lambda x: x.rolling(5, 1, center=True).mean()), atol=1e-6)


def test_a_slip_of_equal_length_on_both_carriers_ends_the_arc_and_a_spike_does_not():
    table = sky().assign(doppler_hz=np.nan)
    table.loc[after(table, 30), "carrier_cycles"] += 77
    table.loc[after(table, 30, "2W"), "carrier_cycles"] += 60
    table.loc[(table["satellite"] == "G05") & (table["k"] == 30), ["pseudorange_m", "noise_m"]] += 15
    errors = code_minus_carrier(table)
    arcs = errors.groupby("satellite")["arc"].nunique()
    assert (arcs["G03"], arcs["G05"]) == (4, 2)
    assert_noise_recovered(errors)
