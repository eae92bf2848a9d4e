"""Satellite states against RTKLIB's, and broadcast orbits against SP3: `python -m bench.orbits`."""

import tempfile
from pathlib import Path

import lazy_loader
import numpy as np
import pandas as pd

from bench.common import data_folder, show
from gnssjax.gnss.broadcast import broadcast_states
from gnssjax.gnss.constants import SPEED_OF_LIGHT_MPS
from gnssjax.gnss.frames import dot, length
from gnssjax.gnss.group_delay import clock_datum_m
from gnssjax.gnss.orbits import Orbits, satellite_states
from gnssjax.gnss.time import WEEK_S
from gnssjax.io.files import read_bytes
from gnssjax.io.rinex_nav import read_navigation
from gnssjax.io.sp3 import read_sp3

rtklib = lazy_loader.load("pyrtklib")  # Tests import this file, and Python 3.14 has no build of it.

NAVIGATION = "stations/2020-06-25/MOJN00DNK_R_20201770000_01D_MN.rnx.gz"
SP3 = "stations/2020-06-25/Sta21114.sp3.gz"
# Of that file's 121 satellites RTKLIB 2.4.3 reads only BeiDou's, so this one covers the other systems.
SHORT_SP3 = "stations/2020-06-25/GRG0MGXFIN_20201770000_01D_15M_ORB.SP3.gz"


def gtime(time_s):
    return rtklib.timeadd(rtklib.gpst2time(int(time_s // WEEK_S), 0), time_s % WEEK_S)


def rtklib_orbits(path):
    """A navigation or SP3 file as RTKLIB reads it."""
    nav, content = rtklib.nav_t(), read_bytes(path)
    with tempfile.TemporaryDirectory() as folder:
        plain = Path(folder, "orbits.sp3" if content.startswith(b"#") else "orbits.nav")
        plain.write_bytes(content)
        if content.startswith(b"#"):
            rtklib.readsp3(str(plain), nav, 0)
        else:
            rtklib.readrnx(str(plain), 1, "", rtklib.obs_t(), nav, rtklib.sta_t())
    return nav


def kind(satellite):
    names = {"G": "GPS", "E": "Galileo", "J": "QZSS", "R": "GLONASS", "C": "BeiDou-3"}
    if satellite[0] == "C" and not "C19" <= satellite < "C59":
        return "BeiDou-2" if "C06" <= satellite < "C19" else "BeiDou geostationary"
    return names[satellite[0]]


def _differences(satellites, states, theirs):
    theirs = np.array(theirs)
    return pd.DataFrame(
        {
            "kind": [kind(name) for name in satellites],
            "position_m": length(states.position_m - theirs[:, :3]),
            "clock_m": np.abs(states.clock_m - theirs[:, 3] * SPEED_OF_LIGHT_MPS),
        }
    )


def broadcast_against_rtklib(path):
    """Differences for each record, read by each library's own reader, at a random time near its reference time."""
    ephemerides, nav = read_navigation(path).ephemerides, rtklib_orbits(path)
    models = {}
    for records, count, model, clock in (
        (nav.eph, nav.n, rtklib.eph2pos, lambda record: (record.f0, record.f1)),
        (nav.geph, nav.ng, rtklib.geph2pos, lambda record: (-record.taun, record.gamn)),
    ):
        for record in (records[index] for index in range(count)):
            models[record.sat, round(rtklib.timediff(record.toe, gtime(0))), *clock(record)] = model, record

    reach_s = np.where(ephemerides["satellite"].str.startswith("R"), 1800, 7200)
    time_s = ephemerides["toe_s"].to_numpy() + np.random.default_rng(0).uniform(-reach_s, reach_s)
    position, clock, variance = (rtklib.Arr1Ddouble(size) for size in (3, 1, 1))
    rows, theirs = [], []
    for row in ephemerides.itertuples():
        if number := rtklib.satid2no(row.satellite):  # RTKLIB 2.4.3 does not know the newest satellites
            model, record = models[number, round(row.toe_s), row.af0_s, row.af1]
            model(gtime(time_s[row.Index]), record, position, clock, variance)
            rows.append(row.Index)
            theirs.append([position[0], position[1], position[2], clock[0]])
    states = broadcast_states(ephemerides, np.array(rows), time_s[rows])
    return _differences(ephemerides["satellite"][rows], states, theirs)


def _samples(product, count):
    """Random satellites and times, clear of the ends of the file."""
    generator, times_s = np.random.default_rng(0), product["gps_time_s"]
    satellite = generator.choice(np.array(product["satellite"].unique(), str), count)
    return satellite, generator.uniform(times_s.min() + 5400, times_s.max() - 5400, count)


def precise_against_rtklib(path):
    orbits, nav = read_sp3(path), rtklib_orbits(path)
    satellite, time_s = _samples(orbits.precise[0], 2000)
    state, clock, variance = (rtklib.Arr1Ddouble(size) for size in (6, 2, 1))
    rows, theirs = [], []
    for row, name in enumerate(satellite):
        number = rtklib.satid2no(name)
        if number and rtklib.peph2pos(gtime(time_s[row]), number, nav, 0, state, clock, variance) and clock[0]:
            rows.append(row)
            theirs.append([state[0], state[1], state[2], clock[0]])
    return _differences(satellite[rows], satellite_states(orbits, satellite[rows], time_s[rows]).states, theirs)


def broadcast_against_precise(navigation, sp3):
    """RMS differences by kind. Range is height less clock, about its constellation's quarter-hourly median."""
    ephemerides, orbits = read_navigation(navigation).ephemerides, read_sp3(sp3)
    satellite, time_s = _samples(orbits.precise[0], 100_000)
    served = satellite_states(Orbits(ephemerides), satellite, time_s)
    precise = satellite_states(orbits, satellite, time_s).states
    miss_m = served.states.position_m - precise.position_m
    range_m = dot(miss_m, precise.position_m) / length(precise.position_m)
    range_m -= served.states.clock_m - precise.clock_m - clock_datum_m(ephemerides)[served.record]
    table = pd.DataFrame(
        {
            "kind": [kind(name) for name in satellite],
            "position_m": length(miss_m),
            "velocity_mps": length(served.states.velocity_mps - precise.velocity_mps),
            "range_m": range_m,
        }
    )[~served.unhealthy].dropna()
    family = table["kind"].replace("BeiDou geostationary", "BeiDou-2")
    table["range_m"] -= table.groupby([family, time_s[table.index] // 900])["range_m"].transform("median")
    return table.groupby("kind").agg(lambda values: np.sqrt(np.mean(values**2)))


def main():
    navigation, sp3 = data_folder() / NAVIGATION, data_folder() / SP3
    interpolated = pd.concat(map(precise_against_rtklib, (sp3, data_folder() / SHORT_SP3)))
    for title, table in {
        "Broadcast: largest difference from RTKLIB": broadcast_against_rtklib(navigation).groupby("kind").max(),
        "SP3: largest difference from RTKLIB": interpolated.groupby("kind").max(),
        "Broadcast against SP3: RMS": broadcast_against_precise(navigation, sp3),
    }.items():
        show(title, table.reset_index())


if __name__ == "__main__":
    main()
