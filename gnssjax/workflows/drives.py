"""Recordings that have truth, listed by an index or laid out as a Smartphone Decimeter Challenge folder."""

from pathlib import Path
from typing import NamedTuple

import pandas as pd

from gnssjax.exceptions import InputError
from gnssjax.io.files import PathLike
from gnssjax.io.tables import read_table

_GSDC_LOGS = ("device_gnss.csv*", "*_derived.csv*")


class Recording(NamedTuple):
    """One receiver's files for one drive."""

    name: str
    files: list[Path]  # logs and orbits
    truth: Path


def list_recordings(source: PathLike, split: str | None = None) -> list[Recording]:
    """The recordings of a split: by default `train`, or all of them where there are no splits."""
    source = Path(source)
    return _from_folder(source, split) if source.is_dir() else _from_index(source, split)


def _from_folder(folder: Path, split: str | None) -> list[Recording]:
    if split is not None and not (folder / split).is_dir():
        raise InputError(f"{folder}: has no folder {split!r}. Name one that it has, or leave the split out.")
    if split is not None or (folder / "train").is_dir():
        folder /= split or "train"
    recordings = []
    for place in sorted({path.parent for path in folder.rglob("*ground_truth.csv*")}):
        logs = [log for pattern in _GSDC_LOGS for log in sorted(place.glob(pattern))]
        name = place.resolve().name if place == folder else place.relative_to(folder).as_posix()
        if not logs:
            raise InputError(f"{place}: has truth but no device_gnss.csv or *_derived.csv. Add it, or use an index.")
        recordings.append(Recording(name, logs[:1], min(place.glob("*ground_truth.csv*"), key=lambda p: len(p.name))))
    if not recordings:
        raise InputError(f"{folder}: has no ground_truth.csv in or under it. Give a GSDC folder, or an index CSV.")
    return recordings


def _from_index(path: Path, split: str | None) -> list[Recording]:
    index = read_table(path)
    if missing := [name for name in ("measurements", "truth") if name not in index]:
        raise InputError(f"{path}: has no column {' or '.join(missing)}. Its columns are {', '.join(index)}.")
    if index.empty:
        raise InputError(f"{path}: lists no recording. Add a row for each.")
    text = index.reindex(columns=["split", "name", "measurements", "orbits", "truth"]).map(_text)
    if split is not None or "split" in index:
        chosen = text["split"].str.casefold() == (split or "train").casefold()
        if not chosen.any():
            present = ", ".join(sorted(set(text["split"]) - {""})) or "none"
            raise InputError(f"{path}: has no row of the split {split or 'train'!r}. Its splits are: {present}.")
        text = text[chosen]
    recordings = []
    for row in text.itertuples():
        name = row.name or row.measurements or f"row {row.Index + 1}"
        logs, truth = _paths(path, row.measurements), _paths(path, row.truth)
        if not logs or len(truth) != 1:
            raise InputError(f"{path}: {name} needs its measurements and one truth file. Add them, or drop the row.")
        recordings.append(Recording(name, logs + _paths(path, row.orbits), truth[0]))
    return recordings


def _text(cell: object) -> str:
    return "" if pd.isna(cell) else str(cell).strip()


def _paths(index: Path, cell: str) -> list[Path]:
    """The files that a cell names, relative to the index: one, or several with spaces between."""
    cell = cell.replace("\\", "/")
    paths = [index.parent / name for name in ([cell] if (index.parent / cell).is_file() else cell.split())]
    if missing := [path for path in paths if not path.is_file()]:
        raise InputError(f"{index}: names {missing[0]}, which is not there. Paths start from the index's folder.")
    return paths
