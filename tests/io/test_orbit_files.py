"""The navigation and SP3 readers."""

import gzip

import numpy as np
import pandas as pd
import pytest

from gnssjax.exceptions import InputError
from gnssjax.gnss.frames import length
from gnssjax.gnss.orbits import Orbits, satellite_states
from gnssjax.io.detect import ORBIT_KINDS, kind_of
from gnssjax.io.files import read_bytes
from gnssjax.io.rinex_nav import read_navigation
from gnssjax.io.sp3 import read_sp3

SUNDAY_S = 2295 * 604_800  # 2023-12-31
KLOBUCHAR = [1e-8, 2e-8, -3e-8, 4e-8, 9e4, 8e4, -7e4, 6e4]


def fields(values):
    return "".join(f"{value:19.12E}".replace("E", "D") for value in values)


def record(name, version=3.04, toe_s=7200.0, hour=2, message="LNAV", m0_rad=0.5):
    if name[0] == "R":
        rows = [[1e4, 1, 0, 0], [-2e4, 2, 0, 252], [1.2e4, 2.5, 1e-9, 0]]
    else:
        rows = [[1, 20, 4e-9, m0_rad], [1e-6, 0.01, 2e-6, 5153.6], [toe_s, 3e-8, 1.5, 4e-8], [0.96, 200, -1, -8e-9]]
        rows += [[1e-10, 1, 247, 0], [2, 0, -5e-9, 7], [0, 4]]
    start = f"{int(name[1:]):2} 23 12 31 {hour:2}  0  0.0" if version < 3 else f"{name} 2023 12 31 {hour:02} 00 00"
    lines = [start + fields([-1e-4, 2e-12, 0]), *(" " * (3 if version < 3 else 4) + fields(row) for row in rows)]
    return [f"> EPH {name} {message}"] * (version >= 4) + lines


def navigation(body, version=3.04, kind="N"):
    alpha, beta = ("".join(f"{value:12.4E}" for value in half) for half in (KLOBUCHAR[:4], KLOBUCHAR[4:]))
    header = [(f"{version:9.2f}{'':11}{kind}: NAV DATA", "RINEX VERSION / TYPE")]
    if version < 3:
        header += [("  " + alpha, "ION ALPHA"), ("  " + beta, "ION BETA")]
    elif version < 4:
        header += [("GPSA " + alpha, "IONOSPHERIC CORR"), ("GPSB " + beta, "IONOSPHERIC CORR")]
    else:
        body = [
            *("> ION G01 LNAV", "    2023 12 31 00 00 00" + fields(KLOBUCHAR[:3])),
            *("    " + fields(KLOBUCHAR[3:7]), "    " + fields(KLOBUCHAR[7:])),
            *record("G09", version, message="CNAV"),
            *body,
        ]
    return "".join(f"{line}\n" for line in [*(f"{a:60}{b}" for a, b in [*header, ("", "END OF HEADER")]), *body])


def sp3(scale="GPS"):
    lines = ["#dP2023 12 31  0  0  0.00000000       2 ORBIT IGS20 FIT TEST", f"%c M  cc {scale} ccc"]
    for minute in 0, 15:
        lines.append(f"*  2023 12 31  0 {minute:2}  0.00000000")
        rows = {"G01": (15e3, -16e3, 14e3 + minute, 12.5), "  2": (1e4, 2e4, 3e3, 999999.999999), "E03": (0, 0, 0, 1)}
        lines += [f"P{name}" + "".join(f"{value:14.6f}" for value in values) for name, values in rows.items()]
    return "\n".join([*lines, "EOF\n"])


@pytest.fixture
def saved(tmp_path):
    def save(content):
        (tmp_path / "orbits").write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / "orbits"

    return save


@pytest.mark.parametrize("version", [2.11, 3.04, 4.0])
def test_each_version_gives_the_written_values(saved, version):
    orbits = read_navigation(saved(navigation(record("G05", version), version)))
    [row] = orbits.ephemerides.itertuples()
    assert (row.satellite, row.toc_s, row.toe_s) == ("G05", SUNDAY_S + 7200, SUNDAY_S + 7200)
    assert (row.af0_s, row.sqrt_a, row.e, row.omega_dot_radps, row.tgd1_s) == (-1e-4, 5153.6, 0.01, -8e-9, -5e-9)
    np.testing.assert_array_equal(orbits.klobuchar, [[SUNDAY_S, *KLOBUCHAR]])


def test_times_become_gps_time(saved):
    body = record("C20") + record("R07") + record("G01", toe_s=604_784.0, hour=0) + record("I02")
    table = read_navigation(saved(navigation(body))).ephemerides.set_index("satellite")
    assert (table["toe_s"] - SUNDAY_S).to_dict() == {"C20": 7214, "R07": 7218, "G01": -16}
    assert table.loc["R07", ["channel", "x_m", "vz_mps"]].tolist() == [-4, 1e7, 2500]


@pytest.mark.parametrize(
    "change",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: text.replace(b"\n", b"\n\n"),
        lambda text: text.replace(b"\n", b"   \n").rstrip(),
        gzip.compress,
    ],
)
def test_the_way_a_file_was_saved_changes_nothing(saved, change, caplog):
    for text, read in (
        (navigation(record("R07") + record("G05")), lambda path: read_navigation(path).ephemerides),
        (sp3(), lambda path: read_sp3(path).precise[0]),
    ):
        pd.testing.assert_frame_equal(read(saved(text)), read(saved(change(text.encode()))))
    assert not caplog.records


@pytest.mark.parametrize(("version", "last"), [(2.11, "G06"), (3.04, "R06"), (4.0, "E06")])
def test_a_cut_never_changes_a_value_and_is_reported(saved, caplog, version, last):
    kept = navigation(record("G05", version), version)
    text = navigation(record("G05", version) + record(last, version), version)
    whole = read_navigation(saved(text)).ephemerides
    for size in range(len(kept) + 2, len(text), 7):
        caplog.clear()
        table = read_navigation(saved(text[:size])).ephemerides
        pd.testing.assert_frame_equal(table, whole.iloc[: len(table)])
        assert len(table) == 2 or "cut off" in caplog.text


def test_a_cut_sp3_keeps_its_whole_lines(saved, caplog):
    whole = read_sp3(saved(sp3())).precise[0]
    pd.testing.assert_frame_equal(read_sp3(saved(sp3()[:-12])).precise[0], whole.iloc[:-1])
    assert "cut off" in caplog.text


def test_a_record_that_its_neighbours_contradict_is_left_out(saved, caplog):
    motion = np.sqrt(3.986005e14) / 5153.6**3
    body = [
        line
        for hour in range(5)
        for line in record("G05", toe_s=3600.0 * hour, hour=hour, m0_rad=motion * 3600 * hour + (hour == 2))
    ]
    assert list(read_navigation(saved(navigation(body))).ephemerides["toe_s"] - SUNDAY_S) == [0, 3600, 10800, 14400]
    assert "left out 1 " in caplog.text


@pytest.mark.parametrize(("scale", "ahead_s"), [("GPS", 0), ("ccc", 0), ("UTC", 18), ("BDT", 14), ("TAI", -19)])
def test_sp3_values(saved, scale, ahead_s):
    table = read_sp3(saved(sp3(scale))).precise[0].iloc[3:]
    assert list(table["satellite"]) == ["G01", "G02", "E03"]
    assert set(table["gps_time_s"]) == {SUNDAY_S + 900 + ahead_s}
    np.testing.assert_allclose(table[["z_m", "clock_s"]], [[14_015e3, 12.5e-6], [3e6, np.nan], [np.nan, 1e-6]])


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_navigation, navigation(record("G05")).replace("5.1536", "5.1x36"), "line 7: '5.1x36.*not a number"),
        (read_navigation, navigation(record("G05")).replace("2023 12", "2023 13"), "line 5: .*not a date"),
        (read_navigation, navigation(record("G05")).replace("G05", "G?5"), "line 5: .*not a satellite"),
        (read_navigation, navigation(record("G05")).replace("END OF", "COMMENT"), "END OF HEADER"),
        (read_navigation, navigation([]), "no usable"),
        (read_navigation, navigation(record("I02")), "no usable"),
        (read_navigation, navigation([], 5.0), "RINEX 5"),
        (read_navigation, navigation([], kind="O"), "not a RINEX navigation"),
        (read_navigation, "\n\n", "empty"),
        (read_sp3, navigation([]), "not an SP3"),
        (read_sp3, sp3("XYZ"), "line 2: the time system"),
        (read_sp3, sp3().replace("15000.0", "15000,0"), "line 4: .*not a number"),
        (read_sp3, sp3().replace("  14000.000000     12.500000", "  140"), "line 4: .*incomplete"),
        (read_sp3, sp3().split("*")[0], "no satellite positions"),
    ],
    ids=lambda value: value if isinstance(value, str) and "\n" not in value else "",
)
def test_bad_files_are_refused_by_name(saved, read, text, message):
    with pytest.raises(InputError, match=f"orbits.*{message}"):
        read(saved(text))


def test_random_damage_is_refused_or_survived(saved):
    generator = np.random.default_rng(0)
    for text, read in (navigation(record("G05", 4) + record("R07", 4), 4), read_navigation), (sp3(), read_sp3):
        for _ in range(150):
            content = np.frombuffer(text.encode(), np.uint8).copy()
            content[generator.integers(len(content), size=2)] = generator.choice(list(b"\n 9-D>*\xff\0"), 2)
            try:
                assert isinstance(read(saved(content.tobytes())), Orbits)
            except InputError as error:
                assert "orbits" in str(error)


def test_every_recorded_file_reads_and_puts_satellites_in_orbit(data):
    paths = [path for path in data.rglob("*") if path.is_file() and path.suffix not in (".md", ".tsv")]
    paths = [path for path in paths if kind_of(path) in ORBIT_KINDS]
    assert len(paths) >= 33
    for path in paths:
        if kind_of(path) == "sp3":
            orbits = read_sp3(path)
            table = orbits.precise[0]
            assert len(table) == read_bytes(path).count(b"\nP"), path
            table = table.dropna().iloc[::50]
        else:
            orbits = read_navigation(path)
            table = orbits.ephemerides.rename(columns={"toe_s": "gps_time_s"})
        radius_m = length(satellite_states(orbits, table["satellite"], table["gps_time_s"]).states.position_m)
        assert np.mean((radius_m > 2.3e7) & (radius_m < 4.6e7)) > 0.99, path
