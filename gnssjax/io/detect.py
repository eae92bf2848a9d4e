"""Tell files apart by their content."""

import re
from collections.abc import Iterable
from typing import Literal

from gnssjax.exceptions import InputError
from gnssjax.io.files import PARQUET, PathLike, read_head

Kind = Literal["rinex_observations", "navigation", "sp3", "gnss_logger", "gsdc_derived", "gsdc_device", "table"]

OBSERVATION_KINDS = ("rinex_observations", "gnss_logger", "gsdc_derived", "gsdc_device")
ORBIT_KINDS = ("navigation", "sp3")
DESCRIPTIONS: dict[Kind, str] = {
    "rinex_observations": "RINEX observations",
    "navigation": "RINEX navigation",
    "sp3": "SP3 orbits",
    "gnss_logger": "an Android GnssLogger log",
    "gsdc_derived": "GSDC derived measurements",
    "gsdc_device": "GSDC device measurements",
    "table": "a table",
}
_MARKS: dict[Kind, bytes] = {
    "sp3": rb"^#[a-d][PV ] ?\d{4} ",
    "gnss_logger": rb'^"?# *Raw"?[,;\t]|^# Header Description',
    "gsdc_derived": rb"\braw[ _]?Pr[ _]?M\b",
    "gsdc_device": rb"\bReceived[ _]?Sv[ _]?Time[ _]?Nanos\b",
}


def kind_of(path: PathLike) -> Kind:
    """What a file holds, whatever its name and compression. Parquet, and text of no other kind, is a "table"."""
    head = read_head(path)
    if head.startswith(PARQUET):
        return "table"
    if not head.strip():
        raise InputError(f"{path}: is empty. Download or export it again.")
    if first := re.search(rb"^ *\d\.?\d* +(\S)(.*)RINEX VERSION / TYPE", head, re.MULTILINE | re.IGNORECASE):
        if first[1].upper() == b"O":
            return "rinex_observations"
        if first[1].upper() == b"N" or b"NAV" in first[2].upper():
            return "navigation"
        holds = b"".join(first.groups())[:20].decode("latin-1").strip()
        raise InputError(f"{path}: is RINEX of type {holds!r}. Give observation or navigation files.")
    for kind, mark in _MARKS.items():
        if re.search(mark, head, re.MULTILINE | re.IGNORECASE):
            return kind
    if b"\0" in head:
        raise InputError(
            f"{path}: is binary or UTF-16. Save text as UTF-8, or convert a receiver's own format to RINEX "
            "(RTKLIB's convbin does that)."
        )
    return "table"


def as_paths(paths: PathLike | Iterable[PathLike]) -> list[PathLike]:
    """One path or several, as a list without repeats."""
    return list(dict.fromkeys(paths)) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]
