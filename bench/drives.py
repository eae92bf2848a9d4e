"""The recorded drives, as their index lists them."""

from bench.common import data_folder
from gnssjax.workflows.drives import list_recordings


def drives(split):
    return list_recordings(data_folder() / "drives/index.csv", split)
