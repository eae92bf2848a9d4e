import bz2
import gzip
import zipfile

import ncompress
import numpy as np
import pandas as pd
import pytest

from gnssjax.exceptions import InputError
from gnssjax.io import files
from gnssjax.io.detect import kind_of
from gnssjax.io.observations import read_observations

NOON_S = 2295 * 604_800 + 86_400 + 43_200  # Monday 2024-01-01, 12:00
TYPES = ("G    8 C1C L1C D1C S1C C2W L2W D2W S2W", "SYS / # / OBS TYPES")


def labelled(*records):
    return "".join(f"{body:60}{label}\n" for body, label in records)


def header(*records, version=3.04, system="M"):
    first = (f"{version:9.2f}{'':11}{'OBSERVATION DATA':20}{system}", "RINEX VERSION / TYPE")
    return labelled(first, *records, ("", "END OF HEADER"))


def epoch(second, count, flag=0):
    return f"> 2024 01 01 12 {second // 60:02d}{second % 60:11.7f}  {flag}{count:3d}\n"


def fields(*values):
    return "".join(" " * 16 if value is None else f"{value:14.3f}  " for value in values)


def log(seconds=range(3), offset=0.0, extra=()):
    def line(number, second):
        return f"G{number:02d}" + fields(*[2e7 + number + second + offset, 1e8 + second, -5.5, 44] * 2).rstrip() + "\n"

    return header(TYPES, *extra) + "".join(epoch(s, 2) + line(5, s) + line(12, s) for s in seconds)


def old_log():
    """Fourteen satellites, so that their list wraps, and six types, so that their records do."""
    text = header(("     6    C1    L1    P2    L2    S1    S2", "# / TYPES OF OBSERV"), version=2.11)
    names = [" 01", "G 2", *(f"G{number:02d}" for number in range(3, 15))]
    for second in range(3):
        text += f" 24  1  1 12  0{second:11.7f}  0 14{''.join(names[:12])}\n{'':32}{''.join(names[12:])}\n"
        for number in range(1, 15):
            text += fields(2e7 + number, 1e8 + second, 2.1e7 + number, 8e7, 45).rstrip() + "\n"
            text += (fields(33).rstrip() if number != 4 else "") + "\n"
        if second == 0:
            text += f"{'':28}4  1\n" + labelled((f"{'':28}0  2", "COMMENT"))
    return text


@pytest.fixture
def read(tmp_path):
    def read(*contents):
        paths = [tmp_path / f"log{index}.obs" for index in range(len(contents))]
        for path, content in zip(paths, contents, strict=True):
            path.write_bytes(content.encode("latin-1") if isinstance(content, str) else content)
        return read_observations(paths)

    return read


def test_columns_and_values(read):
    table = read(log())
    assert len(table) == 12
    assert table.iloc[5].tolist() == [NOON_S + 1, "G05", "2W", 1227.6e6, 2e7 + 6, 1e8 + 1, -5.5, 44, 0]
    assert table.dtypes.astype(str).tolist() == ["float64", "category", "category", *["float64"] * 5, "uint8"]


def test_random_fields_equal_pythons_own_parsing(read):
    rng = np.random.default_rng(0)
    values = rng.uniform(-1, 9.9, 2000) * 10.0 ** rng.integers(-2, 10, 2000)
    styles = ["{:14.3f}"] * 6 + ["{:14.1f}", "{:<14.2f}", "{:14.6E}", "{:014.3f}"]
    texts = [styles[rng.integers(10)].format(value) for value in values]
    flags = rng.integers(0, 8, 2000)
    lines = [
        f"G01{fields(2e7)}{text.replace('E', 'D').replace(' 0.', '  .')}{flag or ' '}".rstrip()
        for text, flag in zip(texts, flags, strict=True)
    ]
    table = read(header(TYPES) + "".join(f"{epoch(second, 1)}{line}\n" for second, line in enumerate(lines)))
    np.testing.assert_array_equal(table["carrier_cycles"], [float(text) or np.nan for text in texts])
    np.testing.assert_array_equal(table["loss_of_lock"], flags)


@pytest.mark.parametrize(
    "text", ["  2000 005.000", "  2000-005.000", "  20000O05.000", "           nan", "  20000005,000"]
)
def test_a_bad_number_is_refused_by_line(read, text):
    with pytest.raises(InputError, match=r"log0.obs, line 5: .*is not a number"):
        read(log().replace("  20000005.000", text, 1))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("2024 01 01", "2024 02 30", "line 4: the epoch's date"),
        ("G05", "E05", "line 5: the header has no"),
        ("G05", "?05", "line 5: .*does not name a satellite"),
        ("G    8", "G    9", "line 2: .*announces 9 types"),
        ("END OF HEADER", "COMMENT", "no END OF HEADER"),
        ("     3.04", "     5.00", "not RINEX 2, 3 or 4"),
    ],
)
def test_faults_are_named(read, old, new, message):
    with pytest.raises(InputError, match=message):
        read(log().replace(old, new, 1))


def test_files_joined_end_to_end_or_without_data_are_refused(read):
    with pytest.raises(InputError, match="line 13: a second file begins"):
        read(log() + log(range(3, 6)))
    with pytest.raises(InputError, match="holds no observations"):
        read(header(TYPES))


@pytest.mark.parametrize("make", [log, old_log])
@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace(b"\n", b"\r\n"),
        lambda text: text.replace(b"\n", b"   \n"),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"My log\n\n" + text + b"\n\n",
        lambda text: text[:-1],
        lambda text: text.replace(b"\n", b"\r"),
        lambda text: text + b"\x1a",
        gzip.compress,
        bz2.compress,
        ncompress.compress,
    ],
)
def test_ways_of_saving_read_alike(read, make, save, caplog):
    pd.testing.assert_frame_equal(read(save(make().encode())), read(make()))
    assert not caplog.text


def test_rinex_2_wraps_and_events(read):
    table = read(old_log()).set_index(["gps_time_s", "satellite", "signal"])
    assert len(table) == 3 * 14 * 2
    assert table.loc[NOON_S + 2, "G14", "2W"][["pseudorange_m", "cn0_dbhz"]].tolist() == [2.1e7 + 14, 33]
    assert table.loc[NOON_S + 1, "G01", "1C"][["pseudorange_m", "carrier_cycles"]].tolist() == [2e7 + 1, 1e8 + 1]
    assert np.isnan(table.loc[NOON_S, "G04", "2W"]["cn0_dbhz"])


def test_rinex_2_with_a_stray_line_is_refused_not_shifted(read):
    with pytest.raises(InputError, match="stray blank line"):
        read(old_log().replace("G13G14\n", "G13G14\n\n", 1))


@pytest.mark.parametrize(("make", "last_epoch"), [(log, "> 2024"), (old_log, " 24  1  1")])
def test_a_cut_anywhere_in_the_last_epoch_keeps_the_others(read, make, last_epoch, caplog):
    text = make()
    start = text.rindex(last_epoch)
    expected = read(text[:start])
    for end in [*range(start + 2, start + 80, 3), *range(len(text) - 100, len(text) - 1)]:
        caplog.clear()
        assert read(text[:end]).equals(expected), end
        assert "cut off" in caplog.text, end


def test_events_change_types_and_flag_power_failures(read):
    text = log(range(2)) + f">{'':30}4  2\n"
    text += labelled(("> not an epoch", "COMMENT"), ("G    2 S1C C1C", "SYS / # / OBS TYPES"))
    text += epoch(2, 1, flag=6) + f"G05{fields(1, 2)}\n" + epoch(3, 1, flag=1) + f"G05{fields(41, 2.2e7)}\n"
    table = read(text)
    assert len(table) == 9
    last = table.iloc[-1][["gps_time_s", "pseudorange_m", "cn0_dbhz", "loss_of_lock"]]
    assert last.tolist() == [NOON_S + 3, 2.2e7, 41, 1]


def test_wrong_counts_repeats_and_disorder(read):
    assert read(log().replace("  0  2\n", "  0  7\n")).equals(read(log()))
    table = read(log([2, 0, 1, 1]))
    assert table.equals(read(log()))
    assert table.attrs["left_out"] == {"repeats of an earlier row": 4}


@pytest.mark.parametrize(("name", "ahead_s"), [("GPS", 0), ("GAL", 0), ("BDT", 14), ("GLO", 18)])
def test_time_systems(read, name, ahead_s):
    table = read(log(extra=[(f"  2024     1     1    12     0    0.0000000     {name}", "TIME OF FIRST OBS")]))
    assert table["gps_time_s"][0] == NOON_S + ahead_s


def test_scale_factors(read):
    table = read(log(extra=[("G   10   1 L1C", "SYS / SCALE FACTOR")]))
    assert table["carrier_cycles"][:2].tolist() == [1e7, 1e8]


@pytest.mark.parametrize(("version", "name", "signal"), [(3.02, "1I", "2I"), (3.04, "1I", "2I"), (3.04, "1X", "1X")])
def test_beidou_b1_and_glonass_channels(read, version, name, signal):
    types = [(f"C    1 C{name}", TYPES[1]), ("R    1 C2P", TYPES[1]), ("  1 R02 -4", "GLONASS SLOT / FRQ #")]
    table = read(
        header(*types, version=version) + epoch(0, 3) + "".join(f"{s}{fields(2e7)}\n" for s in ("C07", "R02", "R03"))
    )
    assert table["signal"].tolist() == [signal, "2P", "2P"]
    np.testing.assert_array_equal(
        table["frequency_hz"], [1561.098e6 if signal == "2I" else 1575.42e6, 1244.25e6, np.nan]
    )


@pytest.mark.parametrize(
    "text",
    [
        log(extra=[("AMU", "SIGNAL STRENGTH UNIT")]),
        log().replace(" 44.000", "  7.000"),
        log().replace(" 44.000", "210.000"),
        old_log().replace(" 45.000", " 25.000").replace(" 33.000", " 13.000"),
    ],
    ids=["stated", "digits", "raw", "amplitude"],
)
def test_strength_in_other_units_is_set_aside(read, text, caplog):
    table = read(text)
    assert table["cn0_dbhz"].isna().all()
    assert table["signal_strength"].notna().mean() > 0.95
    assert "dB-Hz" in caplog.text


def test_files_join_in_any_order_and_may_overlap(read):
    whole = read(log(range(9)))
    assert read(log(range(6, 9)), log(range(3)), log(range(3, 6))).equals(whole)
    overlapping = read(log(range(4, 9)), log(range(6)))
    assert overlapping.equals(whole)
    assert overlapping.attrs["left_out"] == {"repeats of an earlier row": 8}


def test_different_receivers_are_refused(read):
    with pytest.raises(InputError, match="different receivers"):
        read(log(extra=[("AAAA", "MARKER NAME")]), log(range(3, 6), extra=[("BBBB", "MARKER NAME")]))
    with pytest.raises(InputError, match="different measurements"):
        read(log(), log(offset=0.4))
    with pytest.raises(InputError, match="different measurements"):
        read(log([0, 2, 4]), log([1, 3, 5]))


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress, ncompress.compress])
def test_size_limit(tmp_path, monkeypatch, pack):
    monkeypatch.setattr(files, "MAX_BYTES", 100_000)
    (tmp_path / "fits").write_bytes(pack(b"a" * 100_000))
    (tmp_path / "large").write_bytes(pack(b"a" * 5_000_000))
    assert len(files.read_bytes(tmp_path / "fits")) == 100_000
    with pytest.raises(InputError, match=r"large: is over .* once decompressed"):
        files.read_bytes(tmp_path / "large")


def test_unusable_files(tmp_path, read):
    with zipfile.ZipFile(tmp_path / "two.zip", "w") as archive:
        archive.writestr("a", log())
        archive.writestr("b", log())
    for path, message in {
        tmp_path / "two.zip": "archive of 2",
        tmp_path / "no": "cannot be read",
        tmp_path: "cannot be read",
    }.items():
        with pytest.raises(InputError, match=message):
            kind_of(path)
    damaged = gzip.compress(log().encode())[:-8] + bytes(8)
    for content, message in {
        b"": "empty",
        damaged: "damaged",
        b"\xb5b\0\1": "binary",
        b"a,b\n1,2\n": "not a receiver's log",
    }.items():
        with pytest.raises(InputError, match=message):
            read(content)
