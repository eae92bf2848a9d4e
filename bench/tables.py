"""Reading and writing a large error table, against pandas. The number of rows is an optional argument."""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from bench.common import in_new_process, show, timed
from gnssjax.io.tables import read_table, write_table


def read_seconds(reader, path):
    return timed(reader, path)[1]


def main(count=10_000_000):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "gps_time_s": 1.4e9 + np.arange(count) // 30,
            "satellite": pd.Categorical.from_codes(rng.integers(0, 32, count), [f"G{n:02d}" for n in range(1, 33)]),
            "arc": np.arange(count) // 1000,
            "error_m": rng.standard_t(4, count),
            "cn0_dbhz": rng.uniform(20, 50, count).round(2),
        }
    )
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        for name, peer in ("t.csv", pd.read_csv), ("t.csv.gz", pd.read_csv), ("t.parquet", pd.read_parquet):
            path = Path(folder, name)
            row = {"format": name[2:], "write_s": timed(write_table, table, path)[1]}
            row["read_s"], row["read_peak_mb"] = in_new_process(read_seconds, read_table, path)
            row["pandas_read_s"], row["pandas_peak_mb"] = in_new_process(read_seconds, peer, path)
            rows.append(row)
    show(f"A table of {count:,} rows", rows)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
