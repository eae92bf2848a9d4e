"""Seeded damage to a file of every format: the outcome is a result, or an InputError that names the file.

GNSSJAX_FUZZ_ROUNDS sets the number of damaged copies of each.
"""

import gzip
import io
import os
import random
import re
import zipfile

import hatanaka
import ncompress
import pandas as pd
import pytest

from gnssjax.exceptions import InputError
from gnssjax.io import gsdc, read_navigation, read_observations, read_sp3, read_table, read_truth
from gnssjax.workflows.info import describe
from tests.io import test_orbit_files as orbits
from tests.io import test_phone_logs as phone
from tests.io import test_rinex_obs as rinex
from tests.io.test_tables import EUROPEAN, PLAIN
from tests.io.test_truth import sentence

ROUNDS = int(os.environ.get("GNSSJAX_FUZZ_ROUNDS", 20))
WORDS = b'|0|-1|99|1e300|-1e300|1e18|nan|inf|x|"|,|;|\n|\r|\0|\xff|\xc3\xa9|>|#|99999999999999999999|1.5| '.split(b"|")


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("log"), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def navigation(version):
    return orbits.navigation(orbits.record("G05", version) + orbits.record("R07", version) * (version >= 3), version)


def csv(rows):
    return pd.DataFrame(rows).to_csv(index=False)


def lines(pattern):
    return "".join(pattern.format(second) + "\n" for second in range(10, 13))


RAW = [phone.record(epoch, Svid=svid, CodeType="C") for epoch in range(3) for svid in (5, 7)]
DERIVED = [
    dict(zip(gsdc._DERIVED_KEYS, (1300000000000 + 1000 * n, 1, 5, "GPS_L1", 13 * 10**17 + 10**9 * n), strict=True))
    | dict.fromkeys(gsdc._DERIVED, 2.1e7)
    for n in range(3)
]
NMEA = "$GNRMC,2359{0}.00,A,0030.0,S,07015.0,W,0,0,020121,,,D\n$GNGGA,2359{0}.00,0030.0,S,07015.0,W,4,9,1,20.5,M,-8,M,,"
SAMPLES = {
    "rinex 2": (read_observations, rinex.old_log()),
    "rinex 3": (describe, rinex.log(extra=[("G   10  1 S1C", "SYS / SCALE FACTOR"), ("ROOF", "MARKER NAME")])),
    "hatanaka": (read_observations, hatanaka.rnx2crx(rinex.log())),
    "gzip": (read_observations, gzip.compress(rinex.log().encode(), mtime=0)),
    "compress": (read_observations, ncompress.compress(rinex.log().encode())),
    "zip": (read_observations, zipped(rinex.log())),
    "navigation 2": (read_navigation, navigation(2.11)),
    "navigation 3": (describe, navigation(3.04)),
    "navigation 4": (read_navigation, navigation(4)),
    "sp3": (read_sp3, orbits.sp3()),
    "gnss logger": (describe, phone.log(RAW)),
    "gsdc device": (read_observations, csv([row | dict.fromkeys(gsdc._DEVICE, 2.1e7) for row in RAW])),
    "gsdc derived": (describe, csv(DERIVED)),
    "csv": (describe, PLAIN),
    "european csv": (lambda path: read_table(path, ["error_m"], optional=["arc", "satellite"]), EUROPEAN),
    "parquet": (read_table, pd.read_csv(io.StringIO(PLAIN)).to_parquet()),
    "plain truth": (read_truth, "gps_time_s,lat_deg,lon_deg,height_m\n" + lines("13000000{},1.5,2.5,3")),
    "gsdc truth": (read_truth, "UnixTimeMillis,LatitudeDegrees,LongitudeDegrees\n" + lines("16000000{}000,1.5,2.5")),
    "nmea": (read_truth, lines(NMEA)),
    "checked nmea": (read_truth, "".join(sentence(line[1:]) for line in lines(NMEA).split())),
    "pos": (read_truth, "%  UTC latitude(deg) longitude(deg)\n" + lines("2021/01/03 00:00:{}.0 -0.5 -70.25 12.5 1")),
    "ecef pos": (read_truth, "%  GPST x-ecef(m) y-ecef(m) z-ecef(m)\n" + lines("2139 {} 2155000 -6002000 -55000 1")),
    "week and seconds": (read_truth, lines("2139,{},-0.5,-70.25,12.5")),
    "urbannav": (read_truth, "GPSTime Latitude Longitude H-Ell\n" + lines("1621218775 2158 {} 22 18 4 114 10 44 3")),
}


def damaged(content, rng):
    """One to three faults: in a byte, a number, a line, or the length."""
    for _ in range(rng.randint(1, 3)):
        at, word, rows = rng.randrange(len(content) + 1), rng.choice(WORDS), content.splitlines(True) or [b""]
        numbers = [match.span() for match in re.finditer(rb"[-\d.]+", content)] or [(at, at)]
        (start, end), row = rng.choice(numbers), rng.randrange(len(rows))
        content = rng.choice(
            [
                content[:at] + rng.randbytes(1) + content[at + 1 :],
                content[:at] + word + content[at + rng.choice([0, len(word), 20]) :],
                content[:start] + word + content[end:],
                content[:start] + word.rjust(end - start) + content[end:],
                b"".join(rows[:row] + rows[row + 1 :]),
                b"".join([*rows[:row], rng.choice(rows), *rows[row:]]),
                content[:at],
            ]
        )
    return content


@pytest.mark.parametrize("name", SAMPLES)
def test_damage_gives_a_result_or_a_message(tmp_path, name):
    (read, content), path, rng = SAMPLES[name], tmp_path / "sample", random.Random(name)
    content = content.encode() if isinstance(content, str) else content
    path.write_bytes(content)
    read(path)
    for _ in range(ROUNDS):
        path.write_bytes(damaged(content, rng))
        try:
            read(path)
        except InputError as error:
            assert str(path) in str(error)
