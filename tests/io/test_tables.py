import gzip

import numpy as np
import pandas as pd
import pytest

from gnssjax.exceptions import InputError
from gnssjax.io.tables import read_table, write_table

PLAIN = "satellite,arc,error_m,cn0_dbhz\nG05,1,-1.25,40.5\nE11,2,,33\nG07,3,1234.5,28.25\n"
EUROPEAN = PLAIN.replace(",", ";").replace(".", ",")
SAVED = {
    "plain": PLAIN,
    "windows": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old mac": PLAIN.replace("\n", "\r"),
    "tabs": PLAIN.replace(",", "\t"),
    "decimal comma": EUROPEAN,
    "a mark a column": EUROPEAN.replace("40,5", "40.5").replace("28,25", "28.25"),
    "thousands": EUROPEAN.replace("1234", "1.234"),
    "quoted thousands": PLAIN.replace("1234.5", '"1,234.5"'),
    "title": "Drive of 3 May, by van\n\n" + PLAIN,
    "padded title": "sep=;\nErrors, all, by, day, and, van;;;\n;;;\n" + EUROPEAN,
    "blank rows": PLAIN.replace("\nE", "\n\n,,,\n  \nE") + ",,,\n",
    "names": PLAIN.replace("satellite,arc,error_m,cn0_dbhz", " Satellite,ARC ,Error (m),CN0 dBHz"),
    "units": PLAIN.replace("dbhz\n", "dbhz\n,-,[m],dB-Hz\n"),
    "spaces": PLAIN.replace(",", " , "),
    "trailing separator": PLAIN.replace("\n", ",\n"),
    "spelled missing": PLAIN.replace(",,", ",N/A,").replace("-", "−").replace("G05", "g05"),
}


def saved(tmp_path, text):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode())
    return path


@pytest.mark.parametrize("columns", [None, ["satellite", "arc", "error_m", "cn0_dbhz"]])
@pytest.mark.parametrize("how", SAVED)
def test_every_way_of_saving_reads_alike(tmp_path, how, columns):
    table = read_table(saved(tmp_path, SAVED[how]), columns)
    assert list(table) == ["satellite", "arc", "error_m", "cn0_dbhz"]
    assert list(table["satellite"]) == ["G05", "E11", "G07"]
    np.testing.assert_array_equal(table.iloc[:, 1:], [[1, -1.25, 40.5], [2, np.nan, 33], [3, 1234.5, 28.25]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("Title\n\n" + PLAIN.replace("\nE11,2,,33", "\n\nE11,2,,3x"), "line 6: cn0_dbhz is '3x'"),
        (PLAIN.replace("E11,2,,33", "E11,2,0,5,33"), "line 3: has 5 cells"),
        (PLAIN.replace("G05,1,-1.25,40.5", "G05,1,-1.25"), "line 2: has 3 cells"),
        (EUROPEAN.replace("28,25", "28.25"), "line 4: cn0_dbhz is '28.25'"),
        ("error_m\tcn0_dbhz\n1,234\t40\n", "line 2: error_m is '1,234'"),
        (PLAIN.replace("arc", "Error M"), "two columns named error_m"),
        ("1,2\n3,4\n", "no row of column names"),
        ("\n\n", "is empty"),
    ],
)
def test_faults_are_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_table(saved(tmp_path, text))


def test_columns_come_in_the_callers_spelling(tmp_path):
    path = saved(tmp_path, PLAIN)
    assert list(read_table(path, ["Error_M"], optional=["satellite", "signal"])) == ["satellite", "Error_M"]
    with pytest.raises(InputError, match=r"no column snr\. Its columns are: satellite, arc, error_m, cn0_dbhz"):
        read_table(path, ["snr"])


def test_identifiers_stay_text(tmp_path):
    table = read_table(saved(tmp_path, "van,note,error_m\n007,1,0.5\n012,see log,0.25\n"))
    assert table[["van", "note"]].to_numpy().tolist() == [["007", "1"], ["012", "see log"]]


@pytest.mark.parametrize(("last", "expected"), [("2.5", 2.5), ('"1,234.5"', 1234.5), ("see log", "see log")])
def test_a_late_cell_decides_whether_a_column_is_numbers(tmp_path, last, expected):
    table = read_table(saved(tmp_path, "gain,error_m\n" + "0.5,1\n" * 400 + f"{last},2\n"))
    assert table.iloc[-1].tolist() == [expected, 2]
    table.loc[0, "error_m"] = 7  # and the columns are the caller's to change
    assert table["error_m"].sum() == 408


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet"])
@pytest.mark.parametrize("rows", [0, 3000])
def test_round_trip_is_exact(tmp_path, name, rows):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gps_time_s": rng.uniform(1e9, 1.5e9, rows),
            "satellite": pd.Categorical(rng.choice(["G05", "E11"], rows)),
            "arc": rng.integers(0, 99, rows),
            "error_m": np.where(rng.random(rows) < 0.1, np.nan, rng.standard_cauchy(rows)),
            "note": rng.choice(['a "b", c', "two\nlines", "é"], rows),
        }
    )
    write_table(table, tmp_path / name)
    back = read_table(tmp_path / name)
    pd.testing.assert_frame_equal(back, table, check_exact=True, check_dtype=bool(rows), check_categorical=bool(rows))


def test_text_is_never_a_formula(tmp_path):
    write_table(pd.DataFrame({"=name": ["=1+1", "@x", "-2", "+A1"], "error_m": -1.5}), tmp_path / "t.csv.gz")
    lines = gzip.decompress((tmp_path / "t.csv.gz").read_bytes()).decode().split()
    assert lines == ["'=name,error_m", "'=1+1,-1.5", "'@x,-1.5", "-2,-1.5", "'+A1,-1.5"]


def test_unknown_ending_writes_nothing(tmp_path):
    with pytest.raises(InputError, match="parquet"):
        write_table(pd.DataFrame({"a": [1]}), tmp_path / "t.xlsx")
    assert not list(tmp_path.iterdir())
