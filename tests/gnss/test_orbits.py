"""Broadcast and precise orbits, against RTKLIB and against each other."""

import numpy as np
import pandas as pd
import pytest

from bench import orbits as peer
from gnssjax.gnss.broadcast import broadcast_states
from gnssjax.gnss.frames import dot, length
from gnssjax.gnss.orbits import Orbits, join_orbits, nearest_records, satellite_states
from gnssjax.io.rinex_nav import read_navigation
from gnssjax.io.sp3 import read_sp3

DAY_S = 2111 * 604_800 + 4 * 86_400  # 2020-06-25
BEIDOU = {"BeiDou-2", "BeiDou-3", "BeiDou geostationary"}


@pytest.fixture(scope="module")
def ephemerides(data):
    return read_navigation(data / peer.NAVIGATION).ephemerides


@pytest.fixture(scope="module")
def product(data):
    return read_sp3(data / peer.SP3).precise[0]


@pytest.mark.parametrize(
    ("name", "kinds"),
    [
        (peer.NAVIGATION, {"GPS", "Galileo", "QZSS", "GLONASS", *BEIDOU}),
        ("formats/rinex/brdc2800.15n.Z", {"GPS"}),
        ("formats/rinex/p1462100.18g.Z", {"GLONASS"}),
        ("drives/train/hongkong-tst-2021/hksc137c.nav.gz", {"GPS", "Galileo", "GLONASS", *BEIDOU}),
    ],
)
@pytest.mark.usefixtures("needs_pyrtklib")
def test_broadcast_agrees_with_rtklib(data, name, kinds):
    differences = peer.broadcast_against_rtklib(data / name)
    assert set(differences["kind"]) == kinds
    assert (differences[["position_m", "clock_m"]] < 1e-3).all(axis=None)


@pytest.mark.parametrize(("name", "kinds"), [(peer.SP3, BEIDOU), (peer.SHORT_SP3, {"GPS", "Galileo", "GLONASS"})])
@pytest.mark.usefixtures("needs_pyrtklib")
def test_interpolation_agrees_with_rtklib(data, name, kinds):
    differences = peer.precise_against_rtklib(data / name)
    assert set(differences["kind"]) == kinds
    assert (differences[["position_m", "clock_m"]] < 1e-2).all(axis=None)


def test_broadcast_agrees_with_sp3_as_closely_as_the_products_allow(data):
    rms = peer.broadcast_against_precise(data / peer.NAVIGATION, data / peer.SP3)
    limits_m = {"GPS": (2, 0.8), "Galileo": (1.5, 0.4), "QZSS": (3, 0.8), "GLONASS": (4, 3), "BeiDou-3": (2, 1.1)}
    for kind, limits in (limits_m | {"BeiDou-2": (4, 2.2), "BeiDou geostationary": (20, 7)}).items():
        assert (rms.loc[kind, ["position_m", "range_m"]].to_numpy() < limits).all(), kind
    assert (rms["velocity_mps"] < 2e-3).all()


def test_rates_are_the_derivatives(ephemerides, product):
    record, time_s = np.arange(len(ephemerides)), ephemerides["toe_s"].to_numpy() + 700
    for states in (
        lambda time_s: broadcast_states(ephemerides, record, time_s),
        lambda time_s: satellite_states(Orbits(precise=(product,)), ephemerides["satellite"], time_s).states,
    ):
        before, now, after = (states(time_s + step_s) for step_s in (-0.5, 0, 0.5))
        assert np.isfinite(now.clock_m).mean() > 0.8
        np.testing.assert_allclose(now.velocity_mps, after.position_m - before.position_m, atol=1e-4)
        np.testing.assert_allclose(now.clock_rate_mps, after.clock_m - before.clock_m, atol=3e-5)


def test_the_choice_of_record():
    table = pd.DataFrame(
        [("G01", 0, 0), ("G01", 7200, 0), ("E01", 0, 517), ("E01", 0, 258), ("E01", 600, 258), ("R01", 0, 0)],
        columns=["satellite", "toe_s", "data_source"],
    )
    cases = [("G01", 3000, 0, True), ("G01", 4000, 1, True), ("G01", 15_000, 1, False), ("G01", -7000, 0, True)]
    cases += [("E01", 590, 2, True), ("E01", 600, 4, True), ("E01", -4000, 2, False), ("R01", 1900, 5, False)]
    satellite, time_s, *expected = zip(*cases, ("G02", 0, -1, False), ("S20", 0, -1, False), strict=True)
    np.testing.assert_array_equal(nearest_records(table, pd.Categorical(satellite), np.array(time_s, float)), expected)


def test_health(ephemerides):
    health = ephemerides["satellite"].map({"G01": 63, "J01": 1, "J02": 32, "R01": 1}).fillna(ephemerides["health"])
    table = ephemerides.assign(health=health)
    served = satellite_states(Orbits(table), table["satellite"], table["toe_s"])
    assert set(table["satellite"][served.unhealthy]) == {"G01", "J02", "R01", "E14", "E18"}


@pytest.mark.parametrize(("system", "limit_m"), [("G", 0.9), ("E", 0.4), ("C", 1.5), ("R", 3)])
def test_sp3_stands_in_for_missing_ephemerides_on_the_broadcast_clock(ephemerides, product, system, limit_m):
    hidden = ephemerides["satellite"].str.fullmatch(system + r"[1-3][0369]")
    satellite, time_s = ephemerides["satellite"][hidden], ephemerides["toe_s"][hidden] + 100
    expected = satellite_states(Orbits(ephemerides), satellite, time_s).states
    # The hidden satellites keep only week-old records, for their group delays, and SP3 gets a time scale of its own.
    stale = ephemerides.assign(toe_s=ephemerides["toe_s"] - 604_800 * hidden)
    stale = stale[~hidden | (stale["data_source"] != 258)]
    served = satellite_states(Orbits(stale, (product.assign(clock_s=product["clock_s"] + 1e-6),)), satellite, time_s)
    found = np.isfinite(served.states.clock_m)
    assert found.mean() > 0.8 and (served.source[found] == -1).all()
    height_m = dot(served.states.position_m - expected.position_m, expected.position_m) / length(expected.position_m)
    assert abs(np.nanmedian(height_m)) < 0.5
    assert np.sqrt(np.nanmean((height_m - served.states.clock_m + expected.clock_m) ** 2)) < limit_m


def test_sp3_gaps_and_ends(product):
    times_s = DAY_S + np.array([-10, -0.08, 40_000, 43_000, 46_000, 86_000, 87_400])
    whole = satellite_states(Orbits(precise=(product,)), ["G05"] * 7, times_s).states
    holed = product[~product["gps_time_s"].isin([DAY_S + 43_200, DAY_S + 86_400])]
    holed = pd.concat([holed, product.query("satellite == 'G06' and gps_time_s == @DAY_S + 43_200")])
    states = satellite_states(Orbits(precise=(holed.sort_values("gps_time_s"),)), ["G05"] * 7, times_s).states
    np.testing.assert_array_equal(np.isfinite(states.clock_m), [0, 1, 1, 0, 1, 1, 0])
    assert np.nanmax(length(states.position_m - whole.position_m)) < 0.3


def test_consecutive_sp3_files_join_in_any_order(product):
    noon_s = DAY_S + 43_200
    halves = [Orbits(precise=(product.query(f"gps_time_s {side} {noon_s}"),)) for side in (">=", "<=")]
    joined, whole = (
        satellite_states(orbits, ["E01", "R02"], [noon_s - 400, noon_s + 400]).states
        for orbits in (join_orbits(halves), Orbits(precise=(product,)))
    )
    np.testing.assert_array_equal(joined.position_m, whole.position_m)
