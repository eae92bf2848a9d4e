"""The recorded drives, as their index lists them."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from bench.common import data_folder


class Drive(NamedTuple):
    name: str
    files: list[Path]  # the log, then its orbits
    truth: Path


def drives(split):
    folder = data_folder() / "drives"
    index = pd.read_csv(folder / "index.csv", keep_default_na=False)
    return [
        Drive(row.name, [folder / name for name in (row.measurements, *row.orbits.split())], folder / row.truth)
        for row in index[index["split"] == split].itertuples()
    ]
